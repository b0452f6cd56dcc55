// What follows from a validation's results, for both its table and its JSON.
#pragma once

#include "tool/problem/result.hpp"

namespace ringbench {

// Whether the usual test objects: allclose on the output and gradients of random inputs. Unset if
// that pattern did not run.
std::optional<bool> plain_allclose_fails(const Result& result);

// Whether a case with a planted fault failed, or one without passed or was rehearsed.
bool went_as_it_should(const Result& result);

// The same problem and inputs on one rank, by the same algorithm if that ran; else null.
const Result* on_one_rank(const Result& result, const std::vector<Result>& all);

// The row error of the same tensor and pattern in `other`, if there is one.
std::optional<double> row_error_in(const Result* other, const Check& check);

// The most that a tensor's largest row error has grown from `one_rank`'s, as a factor. Sharding
// only reorders fp32 sums, so rounding leaves it near 1.
std::optional<double> error_growth(const Result& result, const Result* one_rank);

}  // namespace ringbench
