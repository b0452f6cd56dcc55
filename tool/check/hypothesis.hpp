// A theory of what went wrong says what the files would then hold. It is believed only if they do.
#pragma once

#include "tool/check/check_input.hpp"
#include "tool/check/sharding.hpp"

namespace ringbench {

// Reads the row that should equal the reference's, or returns false if the files have none.
using Reading = std::function<bool(const RowId&, std::span<float>)>;

// Reads a row from the place that `place` gives for it.
Reading moved(RowReader read, std::function<std::optional<RowId>(RowId)> place);

struct Hypothesis {
  std::string words;                                 // continues "out and lse match ..."
  std::function<Expected(const Sample&)> recompute;  // unset: the true answer
  std::function<Reading(TensorId)> reread;           // unset: each tensor as it is
};

// Theories that agree about the suspect's row, so that one trial of it can dismiss them all.
using Family = std::vector<Hypothesis>;

// What theories are made for: a wrong tensor. They refer to all of this, and must not outlive it.
struct FailedTensor {
  const CheckInput& input;
  const std::vector<Sharding>& shardings;
  ParallelFor& parallel;
  TensorId tensor;
  std::vector<size_t> wrong;  // among the tensor's checked rows, the worst first

  const RowId& worst() const { return input.sample.rows_of(tensor)[wrong.front()]; }
};

// The right numbers in the wrong place or the wrong unit. These cost no recomputing.
std::vector<Family> misplacements(const FailedTensor& suspect);

// Attention, but not the one asked for: another mask, scale or grouping of heads.
std::vector<Family> other_attentions(const FailedTensor& suspect);

// The scale that best fits the wrong rows, to more and more digits.
std::vector<Family> fitted_scales(const FailedTensor& suspect);

// Mistakes of a ring in who sees whom: blocks missed, repeated or masked by the wrong positions.
std::vector<Family> ring_mistakes(const FailedTensor& suspect);

// Parts that are right in themselves, and wrongly put together.
std::vector<Family> assembly_mistakes(const FailedTensor& suspect);

// The theory that the files hold case `c` of `inputs`, with `counting` for its mask if that is set.
Hypothesis variation(const FailedTensor& suspect, std::string words, const Case& c, Inputs inputs,
                     reference::TimesCounted counting = {});

// The mask of `visibility`.
inline bool sees(const Visibility& visibility, int64_t batch, int64_t query, int64_t key) {
  const auto [first, last] = visible_keys(visibility, batch, query);
  return first <= key && key < last;
}

// The same, with each query's last key and first key moved on by so many.
Visibility shifted(Visibility visibility, int64_t last_by, int64_t first_by = 0);

}  // namespace ringbench
