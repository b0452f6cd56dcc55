// Faults that add steps around a plan, and change whole tensors on their way in or out.
#include "tool/verify/faults/edits.hpp"

namespace ringbench::edit {
namespace {

// Adds the steps after which every rank has every rank's output `name`, and returns them by rank.
std::vector<View> gather(EditablePlan& s, TensorId name) {
  std::vector<View> copies(s.sound.ranks);
  for (int peer = 0; peer < s.sound.ranks; ++peer) {
    copies[peer] = spare({"gathered_output", peer}, view_of(s.sound.ports(peer).outputs, name));
  }
  s.steps.push_back({{}, {op::Copy{copies[s.rank], view_of(s.ports.outputs, name)}}});
  Step& exchange = s.steps.emplace_back();
  for (int peer = 0; peer < s.sound.ranks; ++peer) {
    if (peer == s.rank) continue;
    exchange.send(peer, copies[s.rank].span());
    exchange.receive(peer, copies[peer].span());
  }
  return copies;
}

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

// Moves each query head h to a place in the group of KV head h mod kv_heads, or back.
Step regrouping(const Case& c, const std::vector<Port>& ports, bool back) {
  Step step;
  for (const Port& port : ports) {
    if (port.view.shape.heads != c.heads) continue;
    const View before = spare({"regrouped"}, port.view);
    step.operations.emplace_back(op::Copy{before, port.view});
    for (int64_t head = 0; head < c.heads; ++head) {
      const int64_t place = head % c.kv_heads * c.group() + head / c.kv_heads;
      step.operations.emplace_back(op::Copy{one_head(port.view, back ? head : place),
                                            one_head(before, back ? place : head)});
    }
  }
  return step;
}

}  // namespace

bool zero_output(EditablePlan& s) {
  s.steps.push_back({{}, {op::Clear{view_of(s.ports.outputs, TensorId::out).span()}}});
  return true;
}

// The shards are joined end to end, and the result is taken for the sequence.
bool permuted_output(EditablePlan& s) {
  if (s.sound.replicated || s.c.query_len > s.c.seq_len || in_shard_order(s.sound)) return false;
  const View out = view_of(s.ports.outputs, TensorId::out);
  Shape whole = out.shape;
  whole.rows = s.c.seq_len;
  const View joined = dense_view({"joined"}, out.dtype, whole);
  Step step;
  int64_t rows = 0;
  for (const View& shard : gather(s, TensorId::out)) {
    step.operations.emplace_back(op::Copy{joined.rows(rows, rows + shard.shape.rows), shard});
    rows += shard.shape.rows;
  }
  step.operations.emplace_back(
      op::MoveTokens{out, joined, op::MoveTokens::Route::select, s.sound.queries(s.rank)});
  s.steps.push_back(step);
  return true;
}

bool gqa_modulo(EditablePlan& s) {
  if (s.c.layer || s.c.kv_heads == 1 || s.c.group() == 1) return false;
  s.steps.insert(s.steps.begin() + s.sound.setup_steps, regrouping(s.c, s.ports.inputs, false));
  s.steps.push_back(regrouping(s.c, s.ports.outputs, true));
  return true;
}

// Each rank ends with the gradients of the block that it would hold last: the next rank's.
bool dkv_not_returned(EditablePlan& s) {
  if (s.sound.ranks == 1 || !view_of(s.ports.outputs, TensorId::dk)) return false;
  for (const TensorId name : {TensorId::dk, TensorId::dv}) {
    const View own = view_of(s.ports.outputs, name);
    const View other = gather(s, name)[(s.rank + 1) % s.sound.ranks];
    const int64_t rows = std::min(own.shape.rows, other.shape.rows);
    s.steps.push_back({{}, {op::Copy{own.rows(0, rows), other.rows(0, rows)}}});
  }
  return true;
}

bool gradient_times_ranks(EditablePlan& s) {
  if (s.sound.ranks == 1 || !s.c.backward) return false;
  Step step;
  for (const TensorId name : {TensorId::dq, TensorId::dk, TensorId::dv, TensorId::dx}) {
    const View gradient = view_of(s.ports.outputs, name);
    if (!gradient) continue;
    const View once = spare({"gradient_once"}, gradient);
    step.operations.emplace_back(op::Copy{once, gradient});
    step.operations.insert(step.operations.end(), s.sound.ranks - 1,
                           op::Copy{gradient, gradient, once});
  }
  s.steps.push_back(step);
  return true;
}

}  // namespace ringbench::edit
