#include "tool/verify/editable_plan.hpp"

namespace ringbench {

EditablePlan::EditablePlan(const Case& of_case, const Plan& original_plan, int of_rank)
    : c(of_case),
      original(original_plan),
      rank(of_rank),
      ports(original.ports(rank)),
      visibility(original.visibility) {
  for (int64_t index = 0; index < original.steps; ++index)
    steps.push_back(original.step(rank, index));
}

View EditablePlan::filled(const Shape& shape, float value) {
  constant = value;
  View view = whole_view(c, TensorId::constant);
  view.shape = shape;
  view.strides = {};
  return view;
}

Plan EditablePlan::finish() const {
  Plan plan = original;
  plan.visibility = visibility;
  plan.steps = std::ssize(steps);
  plan.step = [steps = steps](int, int64_t index) { return steps[index]; };
  Ports own = ports;
  if (constant) {
    own.inputs.push_back({.tensor = TensorId::constant,
                          .view = whole_view(c, TensorId::constant),
                          .shard = Shard::whole(1)});
  }
  plan.ports = [own](int) { return own; };
  return plan;
}

View view_of(const std::vector<Port>& ports, TensorId tensor) {
  for (const Port& port : ports) {
    if (port.tensor == tensor) return port.view;
  }
  return {};
}

View scratch_like(Buffer buffer, const View& like) {
  return dense_view(buffer, like.dtype, like.shape, Layout::bhsd);  // An LSE needs this layout.
}

void keep_keys(op::Pairing& pairing, int64_t count) {
  pairing.keys = pairing.keys.rows(0, count);
  if (!pairing.paged) pairing.kv = pairing.kv.rows(0, count);
}

}  // namespace ringbench
