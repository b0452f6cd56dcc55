// These figures follow from a run's results. Its table and its JSON both show them.
#pragma once

#include "tool/problem/result.hpp"

namespace ringbench {

// Whether the usual test fails, which is allclose on the output and gradients of random inputs. It
// is unset if that pattern did not run.
std::optional<bool> plain_allclose_fails(const Result& result);

// A case with a planted fault is expected to fail. Any other should pass, or have been rehearsed.
bool has_expected_status(const Result& result);

// Whether the case ran to its end, whatever was found. A function's crash or hang is a finding.
bool has_verdict(const Result& result);

// Whether any case that the user asked for has a verdict.
bool answers_request(const std::vector<Result>& results);

// Whether the efficiency, as it is printed, is above the ceiling of the case's plan.
bool exceeds_ceiling(const Result& result);

// Whether the rate, as it is printed, is above the machine's peak.
bool exceeds_peak(const Timing& timing);

// A sentence for each figure of the timing that cannot be right.
std::vector<std::string> impossible_figures(const Result& result);

// Finds the same problem and inputs on one rank, by the same algorithm if that ran. It returns null
// if there is no such result.
const Result* one_rank_result(const Result& result, const std::vector<Result>& all);

// The one-rank result's row error for the same tensor and pattern, if it has one. `one_rank` may be
// null.
std::optional<double> one_rank_row_error(const Result* one_rank, const Check& check);

// The largest factor by which a tensor's worst row error has grown from that on one rank. Sharding
// only reorders fp32 sums, so rounding leaves it near 1.
std::optional<double> error_growth(const Result& result, const Result* one_rank);

}  // namespace ringbench
