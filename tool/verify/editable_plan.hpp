// An EditablePlan is one rank's part of a plan, written out step by step so that it can be edited.
// What results is a plan like any other. rank_plan.hpp says which edits a job asks for.
#pragma once

#include "tool/plan/plan.hpp"

namespace ringbench {

using Operations = std::vector<Operation>;

struct EditablePlan {
  EditablePlan(const Case& of_case, const Plan& original_plan, int of_rank);

  // The operations of one kind, in order. Adding any operation invalidates the pointers.
  template <class Op>
  std::vector<Op*> all() {
    std::vector<Op*> found;
    for (Step& step : steps) {
      for (Operation& operation : step.operations) {
        if (auto* wanted = std::get_if<Op>(&operation)) found.push_back(wanted);
      }
    }
    return found;
  }

  // Replaces each operation of one kind by the Operations that `instead` returns for it.
  template <class Op, class Instead>
  void replace(Instead instead) {
    for (Step& step : steps) {
      Operations edited;
      for (const Operation& operation : step.operations) {
        if (const auto* old = std::get_if<Op>(&operation)) {
          const Operations added = instead(*old);
          edited.insert(edited.end(), added.begin(), added.end());
        } else {
          edited.push_back(operation);
        }
      }
      step.operations = std::move(edited);
    }
  }

  void add_step(Operations operations) { steps.push_back({.operations = std::move(operations)}); }

  // Counts the pairs that a block computes for one head, under the edited mask.
  int64_t pairs(const op::Pairing& p) const { return count_pairs(visibility, p.queries, p.keys); }

  // A view whose rows all hold `value`. Its dim must be 1, and a plan has room for one such value.
  View filled(const Shape& shape, float value);

  // The result answers for this rank only. After `filled`, it has TensorId::constant as an input.
  Plan finish() const;

  const Case& c;
  const Plan& original;
  int rank;
  Ports ports;
  Visibility visibility;
  std::vector<Step> steps;  // Every rank must end with the same number of steps.
  std::optional<float> constant;
};

// The view is absent if no port has that tensor.
View view_of(const std::vector<Port>& ports, TensorId tensor);

// A dense view of `buffer` with the shape and dtype of `like`, which can stand in for it.
View scratch_like(Buffer buffer, const View& like);

// Keeps the first `count` keys of the block.
void keep_keys(op::Pairing& pairing, int64_t count);

}  // namespace ringbench
