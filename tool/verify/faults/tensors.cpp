// These faults add steps around a plan, which change whole tensors on their way in or out.
#include <cmath>

#include "tool/plan/algorithms.hpp"
#include "tool/verify/faults/edits.hpp"

namespace ringbench::edit {
namespace {

// Adds steps that give every rank a copy of each rank's `tensor`, and returns the copies by rank.
std::vector<View> gather_output(EditablePlan& plan, TensorId tensor) {
  std::vector<View> copies(plan.original.ranks);
  for (int peer = 0; peer < plan.original.ranks; ++peer) {
    copies[peer] =
        scratch_like({"gathered_output", peer}, view_of(plan.original.ports(peer).outputs, tensor));
  }
  plan.add_step(
      {op::Copy{.target = copies[plan.rank], .source = view_of(plan.ports.outputs, tensor)}});
  Step& step = plan.steps.emplace_back();
  for (int peer = 0; peer < plan.original.ranks; ++peer) {
    if (peer == plan.rank) continue;
    step.send(peer, copies[plan.rank].span());
    step.receive(peer, copies[peer].span());
  }
  return copies;
}

// Whether joining the shards end to end gives the sequence.
bool in_shard_order(const Plan& plan) {
  int64_t before = 0;
  for (int rank = 0; rank < plan.ranks; ++rank) {
    const Shard shard = plan.queries(rank);
    before += shard.size();
    if (shard.size() > 0 && shard.token(shard.size() - 1) != before - 1) return false;
  }
  return true;
}

View one_head(View view, int64_t head) {
  view.offset += head * view.strides.head;
  view.shape.heads = 1;
  return view;
}

enum class Regroup { to_modulo, from_modulo };

// Moves each query head h to a place in the group of KV head h mod kv_heads, or back from there.
Operations regrouping(const Case& c, const std::vector<View>& views, Regroup direction) {
  Operations operations;
  for (const View& view : views) {
    if (view.shape.heads != c.heads) continue;
    const View before = scratch_like({"regrouped"}, view);
    operations.emplace_back(op::Copy{.target = before, .source = view});
    for (int64_t head = 0; head < c.heads; ++head) {
      int64_t from = head;
      int64_t to = head % c.kv_heads * c.group() + head / c.kv_heads;
      if (direction == Regroup::from_modulo) std::swap(from, to);
      operations.emplace_back(
          op::Copy{.target = one_head(view, to), .source = one_head(before, from)});
    }
  }
  return operations;
}

Step regrouping_step(const Case& c, const std::vector<Port>& ports, Regroup direction) {
  std::vector<View> views(ports.size());
  std::ranges::transform(ports, views.begin(), &Port::view);
  return {.operations = regrouping(c, views, direction)};
}

// This is for ranks that have all the heads only while they attend.
Operations regrouped_call(const Case& c, const op::Attend& attend) {
  Operations operations =
      regrouping(c, {attend.pairing.q, attend.pairing.slopes, attend.sinks}, Regroup::to_modulo);
  operations.emplace_back(attend);
  std::ranges::move(regrouping(c, {attend.result.out, attend.result.lse}, Regroup::from_modulo),
                    std::back_inserter(operations));
  return operations;
}

}  // namespace

bool zero_output(EditablePlan& plan) {
  plan.add_step({op::Clear{view_of(plan.ports.outputs, TensorId::out).span()}});
  return true;
}

// The shards are joined end to end, and the result is taken for the sequence.
bool permuted_output(EditablePlan& plan) {
  if (plan.original.replicated || decodes(plan.c) || plan.c.query_len > plan.c.seq_len ||
      in_shard_order(plan.original))
    return false;
  const View out = view_of(plan.ports.outputs, TensorId::out);
  Shape whole = out.shape;
  whole.rows = plan.c.seq_len;
  const View joined = dense_view({"joined"}, out.dtype, whole);
  Step step;
  int64_t rows = 0;
  for (const View& shard : gather_output(plan, TensorId::out)) {
    step.operations.emplace_back(
        op::Copy{.target = joined.rows(rows, rows + shard.shape.rows), .source = shard});
    rows += shard.shape.rows;
  }
  step.operations.emplace_back(op::MoveTokens{.target = out,
                                              .source = joined,
                                              .route = op::MoveTokens::Route::select,
                                              .shard = plan.original.queries(plan.rank)});
  plan.steps.push_back(step);
  return true;
}

bool gqa_modulo(EditablePlan& plan) {
  if (plan.c.layer || plan.c.kv_heads == 1 || plan.c.group() == 1) return false;
  if (plan.original.splits_heads()) {
    plan.replace<op::Attend>(std::bind_front(regrouped_call, plan.c));
    return true;
  }
  plan.steps.insert(plan.steps.begin() + plan.original.setup_steps,
                    regrouping_step(plan.c, plan.ports.inputs, Regroup::to_modulo));
  plan.steps.push_back(regrouping_step(plan.c, plan.ports.outputs, Regroup::from_modulo));
  return true;
}

// Each rank ends with the results of the next rank's heads.
bool heads_to_wrong_rank(EditablePlan& plan) {
  if (!plan.original.splits_heads()) return false;
  for (const TensorId tensor : {TensorId::out, TensorId::lse}) {
    const View own = view_of(plan.ports.outputs, tensor);
    const View other = gather_output(plan, tensor)[(plan.rank + 1) % plan.original.ranks];
    const Heads common{0, std::min(own.shape.heads, other.shape.heads)};
    plan.add_step({op::Copy{.target = own.heads(common), .source = other.heads(common)}});
  }
  return true;
}

// The gathered queries lie rank after rank, and are read as if each token's heads lay together.
bool gather_axis(EditablePlan& plan) {
  if (!plan.original.splits_heads() || plan.c.batch * plan.c.query_len == 1) return false;
  View& q = plan.all<op::Attend>().front()->pairing.q;
  q = dense_view(q.buffer, q.dtype, q.shape);
  return true;
}

// Each rank ends with the gradients of the block that it would hold last, which is the next rank's.
bool dkv_not_returned(EditablePlan& plan) {
  if (plan.original.ranks == 1 || !view_of(plan.ports.outputs, TensorId::dk)) return false;
  for (const TensorId tensor : {TensorId::dk, TensorId::dv}) {
    const View own = view_of(plan.ports.outputs, tensor);
    const View other = gather_output(plan, tensor)[(plan.rank + 1) % plan.original.ranks];
    const int64_t rows = std::min(own.shape.rows, other.shape.rows);
    plan.add_step({op::Copy{.target = own.rows(0, rows), .source = other.rows(0, rows)}});
  }
  return true;
}

bool gradient_times_ranks(EditablePlan& plan) {
  if (plan.original.ranks == 1 || !plan.c.backward) return false;
  Step step;
  for (const Port& port : plan.ports.outputs) {
    if (!is_gradient(port.tensor)) continue;
    const View& gradient = port.view;
    const View once = scratch_like({"gradient_once"}, gradient);
    step.operations.emplace_back(op::Copy{.target = once, .source = gradient});
    step.operations.insert(step.operations.end(), plan.original.ranks - 1,
                           op::Copy{.target = gradient, .source = gradient, .addend = once});
  }
  plan.steps.push_back(step);
  return true;
}

// The row is no edge of a shard, so a long run's sample is unlikely to have it.
bool stray_row(EditablePlan& plan) {
  const View out = view_of(plan.ports.outputs, TensorId::out);
  Step& step = plan.steps.emplace_back();
  if (plan.rank != 0 || plan.c.layer || out.shape.rows == 0) return false;
  View row = out.rows(out.shape.rows / 3, out.shape.rows / 3 + 1);
  row.shape.dim = 1;
  step.operations.emplace_back(op::Copy{.target = row, .source = plan.filled(row.shape, 1e4)});
  return true;
}

// Weigh multiplies each row by the exponential of a difference of LSEs.
bool small_factor(EditablePlan& plan, TensorId tensor) {
  constexpr float kFactor = 1.02F;
  const View target = view_of(plan.ports.outputs, tensor);
  Step& step = plan.steps.emplace_back();
  if (plan.rank != plan.original.ranks - 1 || plan.c.layer || target.shape.elements() == 0)
    return false;
  const StateView wide{.out = dense_view({"factor_rows"}, DType::fp32, target.shape),
                       .lse = per_query_view({"factor_log"}, target.shape)};
  const View zero = scratch_like({"factor_zero"}, wide.lse);
  Shape with_weight = target.shape;
  ++with_weight.dim;
  const View sums = dense_view({"factor_sums"}, DType::fp32, with_weight);
  View products = sums;
  products.shape = target.shape;
  step.operations = {
      op::Copy{.target = wide.out, .source = target},
      op::Copy{.target = wide.lse, .source = plan.filled(wide.lse.shape, std::log(kFactor))},
      op::Clear{zero.span()}, op::Weigh{.sums = sums, .partial = wide, .max_lse = zero},
      op::Copy{.target = target, .source = products}};
  return true;
}

}  // namespace ringbench::edit
