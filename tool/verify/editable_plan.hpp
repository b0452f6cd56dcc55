// One rank's part of a plan, written out so that it can be edited: by a planted fault, to leave
// out the rows that are not checked, or for a kernel's trial. What results is a plan like any
// other.
#pragma once

#include "tool/plan/plan.hpp"

namespace ringbench {

using Operations = std::vector<Operation>;

struct EditablePlan {
  EditablePlan(const Case& of_case, const Plan& sound_plan, int of_rank);

  // The operations of one kind, in order. They move if any is added.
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

  // Puts what `instead` returns in the place of each operation of one kind.
  template <class Op, class Instead>
  void replace(Instead instead) {
    for (Step& step : steps) {
      Operations edited;
      for (const Operation& operation : step.operations) {
        const auto* old = std::get_if<Op>(&operation);
        const Operations added = old != nullptr ? instead(*old) : Operations{operation};
        edited.insert(edited.end(), added.begin(), added.end());
      }
      step.operations = std::move(edited);
    }
  }

  int64_t pairs(const op::Pairing& p) const { return count_pairs(visibility, p.queries, p.keys); }

  // A view in which every element is `value`. A script has room for one such value.
  View filled(const Shape& shape, float value);

  // Answers for this rank only. With a constant, it has one more input, TensorId::constant.
  Plan plan() const;

  const Case& c;
  const Plan& sound;
  int rank;
  Ports ports;
  Visibility visibility;
  std::vector<Step> steps;  // every rank must end with as many
  std::optional<float> constant;
};

// Absent if there is no port of that name.
View view_of(const std::vector<Port>& ports, TensorId tensor);

// Dense room for a tensor of the same shape, dtype and meaning.
View spare(Buffer buffer, const View& like);

// Keeps the first `count` keys of the block.
void keep_keys(op::Pairing& pairing, int64_t count);

// Takes each block of keys in three calls: the first starts a running state, the second updates it
// in place, and the third merges it into the result. One rank then does all that a ring's ranks do.
void attend_in_thirds(EditablePlan& script);

// Leaves every query but those of `tokens` (sorted) without keys, which makes a run linear in the
// length. Transfers stay as they are, and every row is still merged and written.
void attend_only_to(EditablePlan& script, const std::vector<int64_t>& tokens);

}  // namespace ringbench
