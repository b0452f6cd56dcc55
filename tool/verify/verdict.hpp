// This gives the verdict on a run's tensors, from their rows, the errors that those share, and the
// invariants. docs/validation.md lists what a pass needs.
#pragma once

#include "tool/verify/expected.hpp"
#include "tool/verify/observed.hpp"
#include "tool/verify/shared_errors.hpp"

namespace ringbench {

struct Comparison {
  const Job& job;
  Pattern pattern;
  const Sample& sample;
  const Expectation& expected;
  const Splits& splits;  // The expected rows' parts are of these.
  int copies = 1;        // This many ranks must report each row.
};

// `by_rank` holds each rank's report of each output. The result has a check for each output.
std::vector<Check> compare(const Comparison& comparison,
                           const std::vector<std::vector<Observed>>& by_rank);

// These add to a check from a RowComparer. A row beyond its bound is graver than a shared error,
// and a bad row graver than both.
void add_shared_error(Check& check, const SharedError& error, std::span<const ComparedRow> rows);
void add_bad_rows(Check& check, const std::string& what, int64_t rows, const Worst& first);

// Decides whether the check has passed.
void settle(Check& check, const Job& job);

// Fails settled checks that have passed so far. No tolerance excuses a broken invariant.
void add_broken_invariants(std::vector<Check>& checks, const std::vector<BrokenInvariant>& broken);

// An example is "out (needle): ...; worst at batch row 0, token 5, head 2, element 3, on rank 1:
// 0.1 against the reference's 0.2".
std::string describe_failure(const Check& check);

}  // namespace ringbench
