#include "tool/plan/circulation.hpp"

#include <memory>

namespace ringbench {
namespace {

// After `hop` hops, a rank holds the block that `hop` ranks before it owns. Blocks arrive in two
// slots by turns, so one fills while the other is read.
class Ring {
 public:
  Ring(Case c, Plan plan) : c_(std::move(c)), plan_(std::move(plan)) {
    for (int rank = 0; rank < c_.ranks; ++rank) {
      reach_.push_back(last_hop([&](int hop) { return needs(after(rank, hop), hop); }));
      last_needed_.push_back(last_hop([&](int hop) { return needs(rank, hop); }));
    }
    hops_ = std::ranges::max(reach_);
  }

  int hops() const { return hops_; }

  // With Q between them, K and V cannot be sent from where they lie.
  bool repacks() const { return c_.packing == Packing::qkvpacked && hops_ > 0; }

  Step repack(int rank) const {
    if (reach_[rank] == 0) return {};
    const KeyValues own = tensors(rank).kv;
    const KeyValues outgoing = block(rank, 0);
    return {{}, {op::Copy{outgoing.k, own.k}, op::Copy{outgoing.v, own.v}}};
  }

  // One launch a step: the kernel merges the state so far, and the last writes the result.
  Step forward(int rank, int hop) const {
    Step step;
    pass_block(step, rank, hop, kBoth);
    if (hop > 0 && !needs(rank, hop)) return step;
    const Tensors t = tensors(rank);
    const StateView state = running_state(c_, t.queries);
    const bool last = hop == last_needed_[rank];
    step.operations.emplace_back(op::Attend{
        t.against(hop == 0 ? t.kv : block(rank, hop), keys_held(rank, hop)),
        hop == 0 ? StateView{} : state, last ? t.result : state, last ? t.sinks : View{}});
    return step;
  }

  // A visiting block is worked on in two halves, a turn each, so that one half's gradients travel
  // while the other's are computed. The rank's own halves take the first and last turns, where
  // they hide the first block's arrival and the last gradients' way home.
  int turns() const { return 2 * hops_ + 2; }

  Step backward(int rank, int turn) const {
    Step step;
    const Tensors t = tensors(rank);
    if (turn == 0) {
      pass_block(step, rank, 0, kBoth);
      step.operations = {op::RowDots{delta(t), t.dout, t.result.out}, op::Clear{dq_sum(t).span()},
                         op::Clear{dkv_sum(t).spans().front()}};
      own_turn(step, t, hops_ == 0 ? kBoth : 0);
    } else if (turn < turns() - 1) {
      pass_block(step, rank, hop_of(turn), half_of(turn));
      visiting_turn(step, t, rank, turn);
    } else if (hops_ > 0) {
      own_turn(step, t, 1);
    }
    if (turn >= 2) pass_gradients(step, rank, turn - 1);
    return step;
  }

  // Adds what came home to the rank's own share, and rounds once.
  Step finish_backward(int rank) const {
    const Tensors t = tensors(rank);
    Step step{{}, {op::Copy{t.dq, dq_sum(t)}}};
    for (const int half : {0, 1}) {
      const auto [first, last] = rows_of(t.keys, half);
      const KeyValues target = t.dkv.rows(first, last);
      const KeyValues own = dkv_sum(t).rows(first, last);
      const KeyValues others =
          reach_[rank] > 0 ? gradients({"dkv_returned", half}, t.keys, half) : KeyValues{};
      step.operations.emplace_back(op::Copy{target.k, own.k, others.k});
      step.operations.emplace_back(op::Copy{target.v, own.v, others.v});
    }
    return step;
  }

 private:
  static constexpr int kBoth = -1;  // in place of a half

  static int hop_of(int turn) { return (turn + 1) / 2; }
  static int half_of(int turn) { return (turn + 1) % 2; }
  static Buffer travelling(int turn) { return {"dkv_travelling", turn % 3}; }

  static std::pair<int64_t, int64_t> rows_of(const Shard& keys, int half) {
    const int64_t middle = keys.size() / 2;
    return {half == 1 ? middle : 0, half == 0 ? middle : keys.size()};
  }

  int after(int rank, int hops) const { return (rank + hops + c_.ranks) % c_.ranks; }
  int owner(int rank, int hop) const { return after(rank, -hop); }
  Shard keys_held(int rank, int hop) const { return plan_.keys(owner(rank, hop)); }
  bool holds(int rank, int hop) const { return reach_[owner(rank, hop)] >= hop; }
  Tensors tensors(int rank) const { return tensors_of(c_, plan_.queries(rank), plan_.keys(rank)); }

  bool needs(int rank, int hop) const {
    return count_pairs(plan_.visibility, plan_.queries(rank), keys_held(rank, hop)) > 0;
  }

  template <class Predicate>
  int last_hop(Predicate wanted) const {
    int hop = c_.ranks - 1;
    while (hop > 0 && !wanted(hop)) --hop;
    return hop;
  }

  KeyValues block(int rank, int hop) const {
    const Shard keys = keys_held(rank, hop);
    if (hop == 0 && !repacks()) return tensors(rank).kv;
    if (hop == 0) return packed_key_values(c_, {"kv_outgoing"}, c_.dtype, keys.size());
    const int slot = hop % 2;
    if (c_.packing != Packing::separate) {
      return packed_key_values(c_, {"kv_visiting", slot}, c_.dtype, keys.size());
    }
    KeyValues kv = tensors_of(c_, {}, keys).kv;
    kv.k.buffer = {"k_visiting", slot};
    kv.v.buffer = {"v_visiting", slot};
    return kv;
  }

  // Sends on the block held at `hop`, and receives the next: all its bytes, or half of them.
  void pass_block(Step& step, int rank, int hop, int half) const {
    if (hop == hops_) return;
    const auto part = [&](const Span& span) { return half == kBoth ? span : span.half(half); };
    if (holds(after(rank, 1), hop + 1)) {
      for (const Span& span : block(rank, hop).spans()) step.send(after(rank, 1), part(span));
    }
    if (holds(rank, hop + 1)) {
      for (const Span& span : block(rank, hop + 1).spans()) {
        step.receive(after(rank, -1), part(span));
      }
    }
  }

  View delta(const Tensors& t) const { return per_query_view({"delta"}, c_, t.queries.size()); }
  static View dq_sum(const Tensors& t) { return dense_view({"dq_sum"}, DType::fp32, t.q.shape); }
  KeyValues dkv_sum(const Tensors& t) const { return gradients({"dkv_sum"}, t.keys, kBoth); }

  KeyValues gradients(Buffer buffer, const Shard& keys, int half) const {
    const auto [first, last] = rows_of(keys, half);
    return packed_key_values(c_, buffer, DType::fp32, last - first);
  }

  void add_gradients(Step& step, const Tensors& t, const KeyValues& kv, const Shard& keys, int half,
                     const KeyValues& dkv) const {
    const auto [first, last] = rows_of(keys, half);
    const op::Pairing pairing = t.against(kv.rows(first, last), keys.rows(first, last));
    if (count_pairs(plan_.visibility, pairing.queries, pairing.keys) == 0) return;
    step.operations.emplace_back(
        op::AttendBackward{pairing, t.dout, t.result.lse, delta(t), dq_sum(t), dkv});
  }

  void own_turn(Step& step, const Tensors& t, int half) const {
    const auto [first, last] = rows_of(t.keys, half);
    add_gradients(step, t, t.kv, t.keys, half, dkv_sum(t).rows(first, last));
  }

  void visiting_turn(Step& step, const Tensors& t, int rank, int turn) const {
    const int hop = hop_of(turn);
    if (!holds(rank, hop)) return;
    const Shard keys = keys_held(rank, hop);
    const KeyValues dkv = gradients(travelling(turn), keys, half_of(turn));
    if (hop == 1) step.operations.emplace_back(op::Clear{dkv.spans().front()});
    add_gradients(step, t, block(rank, hop), keys, half_of(turn), dkv);
  }

  // Moves the gradients that were computed in `turn`: on with their block, or straight home.
  void pass_gradients(Step& step, int rank, int turn) const {
    const int hop = hop_of(turn);
    const int half = half_of(turn);
    const auto span = [&](Buffer buffer, const Shard& keys) {
      return gradients(buffer, keys, half).spans().front();
    };
    if (holds(rank, hop)) {
      const int home = owner(rank, hop);
      step.send(reach_[home] == hop ? home : after(rank, 1),
                span(travelling(turn), keys_held(rank, hop)));
    }
    if (hop < hops_ && holds(rank, hop + 1)) {
      step.receive(after(rank, -1), span(travelling(turn + 2), keys_held(rank, hop + 1)));
    }
    if (reach_[rank] == hop) {
      step.receive(after(rank, hop), span({"dkv_returned", half}, plan_.keys(rank)));
    }
  }

  Case c_;
  Plan plan_;
  std::vector<int> reach_;        // hops that each owner's block makes
  std::vector<int> last_needed_;  // the last hop at which each rank has work
  int hops_ = 0;
};

}  // namespace

Plan circulate(const Case& c, Plan plan) {
  const auto ring = std::make_shared<const Ring>(c, plan);
  const int forward_steps = ring->hops() + 1;
  plan.steps = forward_steps + (c.backward ? ring->turns() : 0);
  plan.step = [ring, forward_steps](int rank, int64_t index) {
    const int at = static_cast<int>(index);
    return at < forward_steps ? ring->forward(rank, at) : ring->backward(rank, at - forward_steps);
  };
  if (c.backward) append_step(plan, [ring](int rank) { return ring->finish_backward(rank); });
  if (ring->repacks()) prepend_step(plan, [ring](int rank) { return ring->repack(rank); });
  return plan;
}

}  // namespace ringbench
