// A Hypothesis names a mistake, and says what the files would hold if it had been made. It is
// believed only if they do. To add one, extend the function below that covers its kind.
#pragma once

#include "tool/check/check_input.hpp"
#include "tool/check/sharding.hpp"
#include "tool/verify/expected.hpp"

namespace ringbench {

// Reads the row of a file that should equal the reference's row of that id. It returns false if the
// files have no such row.
using RowFinder = std::function<bool(const RowId&, std::span<float>)>;

// Says where a row lies in a file, if anywhere.
using RowPlace = std::function<std::optional<RowId>(RowId)>;

RowFinder rows_moved(RowReader read, RowPlace place);
RowFinder rows_in_place(RowReader read);

struct Hypothesis {
  std::string description;  // It follows "out and lse match".
  // Computes what the mistake gives. If it is unset, the true answer is expected.
  std::function<Expected(const Sample&)> recompute;
  // Undoes the mistake as a tensor is read, and returns no finder for a tensor that the hypothesis
  // is not about. If it is unset, each tensor is read as it is.
  std::function<RowFinder(TensorId)> reread;
};

// The hypotheses of a group agree about the worst row, so one test of that row can dismiss them
// all.
using HypothesisGroup = std::vector<Hypothesis>;
using HypothesisGroups = std::vector<HypothesisGroup>;

// A tensor that has wrong rows. Its hypotheses refer to all of this, and must not outlive it.
struct FailedTensor {
  const CheckInput& input;
  const Expected& expected;
  const std::vector<Sharding>& shardings;  // These are the case's likely_shardings.
  ParallelFor& parallel;
  TensorId tensor;
  std::vector<size_t> wrong_rows;  // These index the checked rows, the worst first.

  const std::vector<RowId>& checked_rows() const { return input.sample.rows_of(tensor); }
  const std::vector<ExpectedRow>& expected_rows() const { return expected.at(tensor); }
  const RowId& worst_row() const { return checked_rows()[wrong_rows.front()]; }
};

// The numbers are right, but in the wrong place or the wrong unit. These need no recomputing.
HypothesisGroups misplacements(const FailedTensor& failed);

// It is attention, but with another mask, scale or grouping of heads than was asked for.
HypothesisGroups other_attentions(const FailedTensor& failed);

// It has the scale that best fits the wrong rows, rounded to more and more digits.
HypothesisGroups fitted_scales(const FailedTensor& failed);

// A ring has missed or repeated blocks, or masked them by the wrong positions.
HypothesisGroups ring_mistakes(const FailedTensor& failed);

// The parts are right in themselves, but wrongly put together.
HypothesisGroups assembly_mistakes(const FailedTensor& failed);

// The files hold case `c` of `inputs`. If `times_counted` is set, it replaces that case's mask.
Hypothesis other_case(const FailedTensor& failed, std::string description, const Case& c,
                      Inputs inputs, reference::TimesCounted times_counted = {});

inline bool sees(const Visibility& visibility, int64_t batch, int64_t query, int64_t key) {
  const auto [first, last] = visible_keys(visibility, batch, query);
  return first <= key && key < last;
}

// Two tensors can be mistaken for each other only if this holds.
inline bool same_shape(const Shape& a, const Shape& b) {
  return a.batch == b.batch && a.rows == b.rows && a.heads == b.heads && a.dim == b.dim;
}

// How far the ends of every query's interval of keys move.
struct EdgeShift {
  int64_t first = 0;
  int64_t last = 0;
};

Visibility shifted(Visibility visibility, const EdgeShift& shift);

}  // namespace ringbench
