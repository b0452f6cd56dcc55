#include "tool/plan/ring_schedule.hpp"

#include <memory>
#include <mutex>

#include "tool/plan/algorithms.hpp"
#include "tool/plan/one_band_route.hpp"
#include "tool/plan/pages.hpp"
#include "tool/plan/ring_sizing.hpp"

namespace ringbench {
namespace {

// Room for the fp32 gradients of a half: its pieces lie one after another, and travel as one span.
struct HalfGradients {
  HalfGradients(const Tensors& t, Buffer buffer, const Half& half) : span{buffer, DType::fp32} {
    for (const KeyPiece& piece : half) {
      const KeyValues like = piece.of(t.kv);
      auto views = packed_views(buffer, DType::fp32, {like.k.shape, like.v.shape}, t.layout);
      for (View& view : views) view.offset += span.count;
      pieces.push_back({views[0], views[1]});
      span.count += like.k.shape.elements() + like.v.shape.elements();
    }
  }

  std::vector<KeyValues> pieces;
  Span span;
};

// Kernels take LSEs, deltas and slopes as dense arrays, which half the heads of a batch are not.
// They then get copies, which are made once for the whole pass.
struct DenseArrays {
  DenseArrays(const Tensors& t, const Heads& heads) {
    const auto dense = [&](const View& all, std::string_view name) {
      const View part = all.heads(heads);
      if (part.span().count == part.shape.elements()) return part;
      const Buffer room{name, heads.first == 0 ? 0 : 1};
      copies.push_back({dense_view(room, part.dtype, part.shape, Layout::bhsd), part});
      return copies.back().target;
    };
    lse = dense(t.result.lse, "half_lse");
    delta = dense(t.delta(), "half_delta");
    if (t.slopes) slopes = dense(t.slopes, "half_slopes");
  }

  View lse, delta, slopes;
  std::vector<op::Copy> copies;
};

// After `hop` hops, a rank holds the block that `hop` ranks before it owns. Blocks arrive in two
// slots by turns, so one fills while the other is read.
class Ring {
 public:
  Ring(Case c, Visibility visibility, RingSharding ring_sharding)
      : c_(std::move(c)),
        sharding_(std::move(ring_sharding)),
        visibility_(std::move(visibility)),
        halving_(c_, visibility_, sharding_),
        paged_(c_.page_size > 0 && decodes(c_)) {
    if (OneBandRoute::suits(c_, visibility_)) direct_.emplace(c_.ranks, visibility_, sharding_);
    hops_ = direct_ ? direct_->hops() : tables().route.hops();
  }

  int hops() const { return hops_; }

  // With Q between them, K and V cannot be sent from where they lie.
  bool repacks() const { return sharding_.packing == Packing::qkvpacked && !paged_ && hops_ > 0; }

  Step repack(int rank) const {
    if (reach(rank) == 0) return {};
    const Tensors t = sharding_.tensors(rank);
    Step step;
    add_copies(step, block(t, rank, 0), t.kv);
    return step;
  }

  // One launch a step: the kernel merges the state so far, and the last writes the result.
  Step forward(int rank, int hop) const {
    Step step;
    const Tensors t = sharding_.tensors(rank);
    pass_block(step, t, rank, hop, kBoth);
    if (hop > 0 && !needs(rank, hop)) return step;
    op::Pairing pairing =
        t.against(hop == 0 && repacks() ? t.kv : block(t, rank, hop), keys_held(rank, hop));
    pairing.paged = paged_;
    const StateView state = t.running_state();
    op::Attend attend{.pairing = pairing, .result = state};
    if (hop > 0) attend.prior = state;
    if (hop == last_needed(rank)) {
      attend.result = t.result;
      attend.sinks = t.sinks;
    }
    step.operations.emplace_back(attend);
    return step;
  }

  // A visiting block is worked on in two halves (halving.hpp), a turn each, so that one half's
  // gradients travel while the other's are computed. The rank's own halves take the first and last
  // turns, where they hide the first block's arrival and the last gradients' way home.
  int turns() const { return 2 * hops_ + 2; }

  Step backward(int rank, int turn) const {
    Step step;
    const Tensors t = sharding_.tensors(rank);
    if (turn == 0) {
      pass_block(step, t, rank, 0, kBoth);
      step.operations = {op::RowDots{t.delta(), t.dout, t.result.out}, op::Clear{t.dq_sum().span()},
                         op::Clear{t.dkv_sum().spans().front()}};
      if (hops_ > 0) copy_arrays(step, t);
      own_turn(step, t, rank, hops_ == 0 ? Half{whole_block(t, t.keys)} : halving_.own(t, 0));
    } else if (turn < turns() - 1) {
      pass_block(step, t, rank, hop_of(turn), half_of(turn));
      visiting_turn(step, t, rank, turn);
    } else if (hops_ > 0) {
      own_turn(step, t, rank, halving_.own(t, 1));
    }
    if (turn >= 2) pass_gradients(step, t, rank, turn - 1);
    return step;
  }

  // Adds what came home to the rank's own share, and rounds once.
  Step finish_backward(int rank) const {
    const Tensors t = sharding_.tensors(rank);
    Step step;
    const auto settle = [&](const View& target, const View& own, const View& others) {
      if (others || target.buffer != own.buffer)
        step.operations.emplace_back(op::Copy{target, own, others});
    };
    settle(t.dq, t.dq_sum(), {});
    for (const int half : {0, 1}) {
      const Half pieces = halving_.travelling(t, t.keys, half);
      const HalfGradients returned(t, {"dkv_returned", half}, pieces);
      for (size_t i = 0; i < pieces.size(); ++i) {
        const KeyValues target = pieces[i].of(t.dkv);
        const KeyValues own = pieces[i].of(t.dkv_sum());
        const KeyValues others = reach(rank) > 0 ? returned.pieces[i] : KeyValues{};
        settle(target.k, own.k, others.k);
        settle(target.v, own.v, others.v);
      }
    }
    return step;
  }

  Sizing size_forward(int rank) const {
    return forward_sizing(tables().route, tables().block_sizes, place(rank));
  }

  Sizing size_backward(int rank) const {
    return backward_sizing(tables().route, *tables().pieces, halving_, sharding_.tensors(rank),
                           place(rank));
  }

 private:
  static constexpr int kBoth = -1;  // in place of a half

  // These serve a walk through every hop of every rank, and cases that OneBandRoute does not suit.
  struct RouteTables {
    explicit RouteTables(const Ring& ring)
        : route(ring.c_.ranks, ring.visibility_, ring.sharding_) {
      if (ring.c_.backward) pieces.emplace(ring.visibility_, route, ring.halving_);
      for (const Shard& keys : route.keys()) {
        block_sizes.push_back(ring.paged_ ? cache_views(ring.c_, keys).k.shape.elements()
                                          : keys.size());
      }
    }

    RingRoute route;
    std::optional<RingPieces> pieces;  // with a backward pass
    std::vector<int64_t> block_sizes;  // for each place, in rows or in elements of pages
  };

  // They take the square of the ranks in bits, so they are made only if they are needed.
  const RouteTables& tables() const {
    std::call_once(tables_made_, [this] { tables_ = std::make_unique<const RouteTables>(*this); });
    return *tables_;
  }

  static int hop_of(int turn) { return (turn + 1) / 2; }
  static int half_of(int turn) { return (turn + 1) % 2; }
  static Buffer travelling(int turn) { return {"dkv_travelling", turn % kGradientSlots}; }

  int after(int rank, int hops) const {
    return (rank + hops * sharding_.stride + c_.ranks) % c_.ranks;
  }
  int owner(int rank, int hop) const { return after(rank, -hop); }
  int place(int rank) const { return rank / sharding_.stride; }
  Shard keys_held(int rank, int hop) const { return sharding_.keys(owner(rank, hop)); }
  bool holds(int rank, int hop) const { return reach(owner(rank, hop)) >= hop; }

  int reach(int rank) const {
    if (direct_) return direct_->reach(place(rank));
    return tables().route.reach(place(rank));
  }

  int last_needed(int rank) const {
    if (direct_) return direct_->last_needed(place(rank));
    return tables().route.last_needed(place(rank));
  }

  bool needs(int rank, int hop) const {
    if (direct_) return any_pairs(visibility_, sharding_.queries(rank), keys_held(rank, hop));
    return tables().route.needs(place(rank), hop);
  }

  // The piece is of the block that the rank holds after `hop` hops.
  int64_t rows_launched(const Tensors& t, int rank, int hop, const KeyPiece& piece) const {
    if (direct_) {
      return rows_taken(visibility_, t.queries,
                        keys_held(rank, hop).rows(piece.first_row, piece.last_row));
    }
    const RingPieces& pieces = *tables().pieces;
    if (hop > 0) return pieces.visiting_rows_taken(place(rank), place(owner(rank, hop)), piece.cut);
    return pieces.own_rows_taken(place(rank), BlockRows(t.keys, piece.first_row, piece.last_row));
  }

  KeyValues block(const Tensors& t, int rank, int hop) const {
    const Shard keys = keys_held(rank, hop);
    if (hop == 0 && paged_) return cache_views(c_, keys);
    if (hop == 0) return repacks() ? t.packed({"kv_outgoing"}, c_.dtype, keys.size()) : t.kv;
    const int slot = hop % kVisitingSlots;
    if (!paged_ && sharding_.packing != Packing::separate) {
      return t.packed({"kv_visiting", slot}, c_.dtype_of_kv(), keys.size());
    }
    const KeyValues like = paged_ ? cache_views(c_, keys) : t.kv.rows(0, keys.size());
    const Layout layout = paged_ ? Layout::bshd : t.layout;
    const View k = dense_view({"k_visiting", slot}, like.k.dtype, like.k.shape, layout);
    if (like.latent) return KeyValues::in_keys(k, like.v.shape.dim);
    return {k, dense_view({"v_visiting", slot}, like.v.dtype, like.v.shape, layout)};
  }

  // Sends on the block held at `hop`, and receives the next: all its bytes, or half of them.
  void pass_block(Step& step, const Tensors& t, int rank, int hop, int half) const {
    if (hop == hops_) return;
    const auto part = [&](const Span& span) { return half == kBoth ? span : span.half(half); };
    if (holds(after(rank, 1), hop + 1)) {
      for (const Span& span : block(t, rank, hop).spans()) step.send(after(rank, 1), part(span));
    }
    if (holds(rank, hop + 1)) {
      for (const Span& span : block(t, rank, hop + 1).spans()) {
        step.receive(after(rank, -1), part(span));
      }
    }
  }

  void copy_arrays(Step& step, const Tensors& t) const {
    for (const int half : {0, 1}) {
      const DenseArrays arrays(t, halving_.heads(t, half));
      step.operations.insert(step.operations.end(), arrays.copies.begin(), arrays.copies.end());
    }
  }

  // `dkv` is for the piece alone, and the launch takes the piece's first `rows`.
  void add_gradients(Step& step, const Tensors& t, const KeyValues& block, const Shard& block_keys,
                     const KeyPiece& piece, int64_t rows, const KeyValues& dkv) const {
    if (rows == 0) return;
    const Shard keys = block_keys.rows(piece.first_row, piece.last_row);
    const Heads& heads = piece.heads;
    const DenseArrays arrays(t, heads);
    const op::Pairing pairing{.q = t.q.heads(heads),
                              .kv = piece.of(block).rows(0, rows),
                              .queries = t.queries,
                              .keys = keys.rows(0, rows),
                              .slopes = arrays.slopes,
                              .first_head = t.first_head + heads.first};
    const op::AttendBackward call{.pairing = pairing,
                                  .dout = t.dout.heads(heads),
                                  .lse = arrays.lse,
                                  .delta = arrays.delta,
                                  .dq = t.dq_sum().heads(heads),
                                  .dkv = dkv.rows(0, rows)};
    step.operations.emplace_back(call);
  }

  void own_turn(Step& step, const Tensors& t, int rank, const Half& half) const {
    for (const KeyPiece& piece : half) {
      add_gradients(step, t, t.kv, t.keys, piece, rows_launched(t, rank, 0, piece),
                    piece.of(t.dkv_sum()));
    }
  }

  void visiting_turn(Step& step, const Tensors& t, int rank, int turn) const {
    const int hop = hop_of(turn);
    if (!holds(rank, hop)) return;
    const Shard keys = keys_held(rank, hop);
    const Half half = halving_.travelling(t, keys, half_of(turn));
    const HalfGradients dkv(t, travelling(turn), half);
    if (hop == 1) step.operations.emplace_back(op::Clear{dkv.span});
    const KeyValues held = block(t, rank, hop);
    for (size_t i = 0; i < half.size(); ++i) {
      add_gradients(step, t, held, keys, half[i], rows_launched(t, rank, hop, half[i]),
                    dkv.pieces[i]);
    }
  }

  // Moves the gradients that were computed in `turn`: on with their block, or straight home.
  void pass_gradients(Step& step, const Tensors& t, int rank, int turn) const {
    const int hop = hop_of(turn);
    const int half = half_of(turn);
    const auto span = [&](Buffer buffer, const Shard& keys) {
      return HalfGradients(t, buffer, halving_.travelling(t, keys, half)).span;
    };
    if (holds(rank, hop)) {
      const int home = owner(rank, hop);
      step.send(reach(home) == hop ? home : after(rank, 1),
                span(travelling(turn), keys_held(rank, hop)));
    }
    if (hop < hops_ && holds(rank, hop + 1)) {
      step.receive(after(rank, -1), span(travelling(turn + 2), keys_held(rank, hop + 1)));
    }
    if (reach(rank) == hop) {
      step.receive(after(rank, hop), span({"dkv_returned", half}, t.keys));
    }
  }

  Case c_;
  RingSharding sharding_;
  Visibility visibility_;
  Halving halving_;
  bool paged_;  // blocks are read from the paged cache, and a rank's whole pool travels
  std::optional<OneBandRoute> direct_;
  mutable std::once_flag tables_made_;
  mutable std::unique_ptr<const RouteTables> tables_;
  int hops_ = 0;
};

}  // namespace

Passes ring_passes(const Case& c, const Visibility& visibility, RingSharding ring_sharding) {
  const auto ring = std::make_shared<const Ring>(c, visibility, std::move(ring_sharding));
  const int repacks = ring->repacks() ? 1 : 0;
  const auto forward = [ring, repacks](int rank, int64_t index) {
    return index < repacks ? ring->repack(rank)
                           : ring->forward(rank, static_cast<int>(index) - repacks);
  };
  const auto backward = [ring](int rank, int64_t turn) {
    return turn < ring->turns() ? ring->backward(rank, static_cast<int>(turn))
                                : ring->finish_backward(rank);
  };
  const auto size_forward = [ring, repacks](int rank) {
    Sizing sizing = ring->size_forward(rank);
    for (int64_t& step : sizing.steps) step += repacks;
    if (repacks > 0) sizing.steps.push_back(0);
    return sizing;
  };
  return {{repacks + ring->hops() + 1, forward, size_forward},
          {ring->turns() + 1, backward, std::bind_front(&Ring::size_backward, ring)}};
}

Plan add_ring_schedule(const Case& c, Plan plan) {
  const auto tensors = [c, queries = plan.queries, keys = plan.keys](int rank) {
    return tensors_of(c, queries(rank), keys(rank));
  };
  const Passes passes =
      ring_passes(c, plan.visibility, {plan.queries, plan.keys, tensors, c.packing});
  append_phase(plan, passes.forward);
  if (c.backward) append_phase(plan, passes.backward);
  return plan;
}

}  // namespace ringbench
