#include "tool/verify/editable_plan.hpp"

namespace ringbench {
namespace {

View constant_view() {
  return dense_view({name_of(TensorId::constant)}, DType::fp32, {1, 1, 1, 1});
}

// Kernels take LSEs and deltas as dense arrays, so one row of them is passed as a copy.
View copy_of_row(Operations& operations, Buffer buffer, const View& per_query, int64_t row) {
  const View wanted = per_query.rows(row, row + 1);
  const View copy = spare(buffer, wanted);
  operations.emplace_back(op::Copy{copy, wanted});
  return copy;
}

op::Pairing one_row(op::Pairing pairing, int64_t row) {
  pairing.q = pairing.q.rows(row, row + 1);
  pairing.queries = pairing.queries.rows(row, row + 1);
  return pairing;
}

// Intervals may not go back, so those of a single call cannot be emptied between two full ones.
// Each checked row gets a call of its own instead, after one without keys for the whole block.
Operations row_by_row(const op::Attend& whole, const std::vector<int64_t>& rows) {
  op::Attend without_keys = whole;
  keep_keys(without_keys.pairing, 0);
  without_keys.sinks = {};
  const bool in_place = whole.result.out.buffer == whole.prior.out.buffer;
  Operations operations;
  if (!in_place) operations.emplace_back(without_keys);
  for (const int64_t row : rows) {
    op::Attend one = whole;
    one.pairing = one_row(whole.pairing, row);
    if (whole.prior.out) {
      one.prior = {whole.prior.out.rows(row, row + 1),
                   copy_of_row(operations, {"row_lse"}, whole.prior.lse, row)};
    }
    const View lse = whole.result.lse.rows(row, row + 1);
    one.result = {whole.result.out.rows(row, row + 1), spare({"row_lse"}, lse)};
    if (!in_place) one.result.lse.buffer.slot = 1;
    operations.insert(operations.end(), {one, op::Copy{lse, one.result.lse}});
  }
  return operations;
}

Operations row_by_row(const op::AttendBackward& whole, const std::vector<int64_t>& rows) {
  Operations operations;
  for (const int64_t row : rows) {
    op::AttendBackward one = whole;
    one.pairing = one_row(whole.pairing, row);
    one.dout = whole.dout.rows(row, row + 1);
    one.dq = whole.dq.rows(row, row + 1);
    one.lse = copy_of_row(operations, {"row_lse"}, whole.lse, row);
    one.delta = copy_of_row(operations, {"row_delta"}, whole.delta, row);
    operations.emplace_back(one);
  }
  return operations;
}

}  // namespace

EditablePlan::EditablePlan(const Case& of_case, const Plan& sound_plan, int of_rank)
    : c(of_case),
      sound(sound_plan),
      rank(of_rank),
      ports(sound.ports(rank)),
      visibility(sound.visibility) {
  for (int64_t index = 0; index < sound.steps; ++index) steps.push_back(sound.step(rank, index));
}

View EditablePlan::filled(const Shape& shape, float value) {
  constant = value;
  View view = constant_view();
  view.shape = shape;
  view.strides = {};
  return view;
}

Plan EditablePlan::plan() const {
  Plan plan = sound;
  plan.visibility = visibility;
  plan.steps = std::ssize(steps);
  plan.step = [steps = steps](int, int64_t index) { return steps[index]; };
  Ports own = ports;
  if (constant) own.inputs.push_back({TensorId::constant, constant_view(), Shard::whole(1)});
  plan.ports = [own](int) { return own; };
  return plan;
}

View view_of(const std::vector<Port>& ports, TensorId tensor) {
  const auto port = std::ranges::find(ports, tensor, &Port::tensor);
  return port == ports.end() ? View{} : port->view;
}

View spare(Buffer buffer, const View& like) {
  return dense_view(buffer, like.dtype, like.shape, Layout::bhsd);  // the order that an LSE needs
}

void keep_keys(op::Pairing& pairing, int64_t count) {
  pairing.keys = pairing.keys.rows(0, count);
  if (!pairing.paged) pairing.kv = pairing.kv.rows(0, count);
}

void attend_in_thirds(EditablePlan& script) {
  script.replace<op::Attend>([](const op::Attend& whole) {
    const op::Pairing& pairing = whole.pairing;
    const StateView state{dense_view({"thirds_out"}, DType::fp32, whole.result.out.shape),
                          per_query_view({"thirds_lse"}, pairing.q.shape)};
    const auto third = [&](int index) {
      const int64_t first = pairing.keys.size() * index / 3;
      const int64_t last = pairing.keys.size() * (index + 1) / 3;
      op::Pairing part = pairing;
      part.keys = pairing.keys.rows(first, last);
      part.kv = pairing.kv.rows(first, last);
      return part;
    };
    return Operations{
        op::Attend{.pairing = third(0), .prior = whole.prior, .result = state},
        op::Attend{.pairing = third(1), .prior = state, .result = state},
        op::Attend{
            .pairing = third(2), .prior = state, .result = whole.result, .sinks = whole.sinks}};
  });
}

void attend_only_to(EditablePlan& script, const std::vector<int64_t>& tokens) {
  // A fault may have renumbered a block's queries; the sound plan knows which they are.
  EditablePlan sound(script.c, script.sound, script.rank);
  const std::vector<op::Attend*> originals = sound.all<op::Attend>();
  const auto thinned = [&](const auto& whole) {
    Shard queries = whole.pairing.queries;
    for (const op::Attend* original : originals) {
      if (original->pairing.q.buffer == whole.pairing.q.buffer &&
          original->pairing.q.offset == whole.pairing.q.offset &&
          original->pairing.queries.size() == queries.size()) {
        queries = original->pairing.queries;
      }
    }
    std::vector<int64_t> rows;
    for (const int64_t token : tokens) {
      if (queries.contains(token)) rows.push_back(queries.rows_before(token));
    }
    return row_by_row(whole, rows);
  };
  script.replace<op::Attend>(thinned);
  script.replace<op::AttendBackward>(thinned);
}

}  // namespace ringbench
