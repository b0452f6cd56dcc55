#include "tool/plan/all_to_all.hpp"

#include "tool/plan/ring_schedule.hpp"

namespace ringbench {
namespace {

using Views = std::vector<View>;

// Tensors that travel together, in both of their forms.
struct Bundle {
  Views by_rows;   // the member's rows of all heads
  Views by_heads;  // the group's rows of the member's heads: sbhd, and packed in one buffer
  bool of_keys = false;
  int lane = 0;  // Bundles in one lane use the same packed buffers, one after another.
};

enum class Payload { inputs, results, dout, gradients };

// Two members trade one's rows of the other's heads. At the by_heads end that is a
// span of the tensor itself, already in global order, so only the by_rows end has to pack it.
class AllToAll {
 public:
  AllToAll(Case c, int size)
      : c_(std::move(c)),
        size_(size),
        queries_(zigzag_sharding(c_, c_.query_len, c_.ranks / size)),
        keys_(zigzag_sharding(c_, c_.seq_len, c_.ranks / size)) {
    for (int member = 0; member < size; ++member) {
      copies_keys_ = copies_keys_ || heads(member).first % c_.group() != 0;
    }
  }

  Shard group_queries(int rank) const { return queries_(rank / size_); }
  Shard group_keys(int rank) const { return keys_(rank / size_); }
  Shard own_queries(int rank) const { return own_part(group_queries(rank), rank); }
  Shard own_keys(int rank) const { return own_part(group_keys(rank), rank); }

  Heads heads(int rank) const {
    const Shard part = Shard::contiguous(c_.heads, size_, rank % size_);
    return {part.begin, part.end};
  }

  Tensors by_heads(int rank) const {
    return tensors_of_heads(c_, group_queries(rank), group_keys(rank), heads(rank));
  }

  Step pack(int rank, Payload payload) const {
    Step step;
    for (const Bundle& bundle : bundles(rank, payload)) {
      for_each_part(bundle, rank, [&](size_t i, const Heads& part, const View& packed) {
        step.operations.emplace_back(op::Copy{packed, bundle.by_rows[i].heads(part)});
      });
    }
    if (payload == Payload::inputs && c_.alibi) {
      step.operations.emplace_back(
          op::Copy{by_heads(rank).slopes, by_rows(rank).slopes.heads(heads(rank))});
    }
    return step;
  }

  // Kernels write an LSE head by head, and it has to leave row by row.
  Step turn_lse(int rank) const {
    const Tensors t = by_heads(rank);
    return {{}, {op::Copy{turned_lse(t), t.result.lse}}};
  }

  // Each member starts with the next one, so that no member is everyone's first peer.
  Step trade(int rank, Payload payload) const {
    const bool outward = payload == Payload::inputs || payload == Payload::dout;
    Step step;
    for (const Bundle& bundle : bundles(rank, payload)) {
      for (int distance = 1; distance < size_; ++distance) {
        const int peer = rank - rank % size_ + (rank + distance) % size_;
        const Span own_rows = span_of(packed(bundle, peer));
        const Span own_heads = span_of(slice(bundle, peer));
        step.send(peer, outward ? own_rows : own_heads);
        step.receive(peer, outward ? own_heads : own_rows);
      }
    }
    return step;
  }

  Step unpack(int rank, Payload payload) const {
    Step step;
    for (const Bundle& bundle : bundles(rank, payload)) {
      if (bundle.of_keys && copies_keys_) {
        sum_copies(step, bundle, rank);
        continue;
      }
      for_each_part(bundle, rank, [&](size_t i, const Heads& part, const View& packed) {
        step.operations.emplace_back(op::Copy{bundle.by_rows[i].heads(part), packed});
      });
    }
    return step;
  }

 private:
  Shard own_part(const Shard& group, int rank) const {
    const Shard rows = Shard::contiguous(group.size(), size_, rank % size_);
    return group.rows(rows.begin, rows.end);
  }

  Tensors by_rows(int rank) const { return tensors_of(c_, own_queries(rank), own_keys(rank)); }

  static View turned_lse(const Tensors& t) {
    return dense_view({"turned_lse"}, DType::fp32, t.result.lse.shape, Layout::sbhd);
  }

  std::vector<Bundle> bundles(int rank, Payload payload) const {
    const Tensors own = by_rows(rank);
    const Tensors t = by_heads(rank);
    const auto keys = [](const KeyValues& rows, const KeyValues& heads) {
      return Bundle{{rows.k, rows.v}, {heads.k, heads.v}, true, 1};
    };
    if (payload == Payload::inputs) return {{{own.q}, {t.q}}, keys(own.kv, t.kv)};
    if (payload == Payload::gradients) return {{{own.dq}, {t.dq}}, keys(own.dkv, t.dkv)};
    if (payload == Payload::dout) return {Bundle{{own.dout}, {t.dout}}};
    return {{{own.result.out}, {t.result.out}}, {{own.result.lse}, {turned_lse(t)}, false, 1}};
  }

  Heads heads(const Bundle& bundle, int rank) const {
    return bundle.of_keys ? heads(rank).read(c_.group()) : heads(rank);
  }

  // The peer's rows of this member's heads.
  Views slice(const Bundle& bundle, int peer) const {
    const Shard rows = Shard::contiguous(bundle.by_heads[0].shape.rows, size_, peer % size_);
    Views views = bundle.by_heads;
    for (View& view : views) view = view.rows(rows.begin, rows.end);
    return views;
  }

  // This member's rows of the peer's heads.
  Views packed(const Bundle& bundle, int peer) const {
    std::vector<Shape> shapes;
    shapes.reserve(bundle.by_rows.size());
    for (const View& view : bundle.by_rows) shapes.push_back(view.heads(heads(bundle, peer)).shape);
    return packed_views({"packed", bundle.lane * size_ + peer % size_}, bundle.by_heads[0].dtype,
                        shapes, Layout::sbhd);
  }

  // Visits each tensor of each member's packed buffer. The rank's own needs no buffer.
  template <class Visit>
  void for_each_part(const Bundle& bundle, int rank, Visit visit) const {
    for (int member = 0; member < size_; ++member) {
      const Views views = member == rank % size_ ? slice(bundle, member) : packed(bundle, member);
      for (size_t i = 0; i < views.size(); ++i) visit(i, heads(bundle, member), views[i]);
    }
  }

  // A KV head that several members read gets a gradient from each. They are rounded once, summed.
  void sum_copies(Step& step, const Bundle& bundle, int rank) const {
    const Views& targets = bundle.by_rows;
    const Views sums = packed_views({"dkv_of_copies"}, DType::fp32,
                                    {targets[0].shape, targets[1].shape}, Layout::sbhd);
    step.operations.emplace_back(op::Clear{span_of(sums)});
    for_each_part(bundle, rank, [&](size_t i, const Heads& part, const View& packed) {
      step.operations.emplace_back(op::Copy{sums[i].heads(part), sums[i].heads(part), packed});
    });
    for (size_t i = 0; i < sums.size(); ++i)
      step.operations.emplace_back(op::Copy{targets[i], sums[i]});
  }

  Case c_;
  int size_;
  std::function<Shard(int group)> queries_, keys_;
  bool copies_keys_ = false;  // some KV head is read by more than one member
};

}  // namespace

Plan all_to_all_plan(const Case& c, int size) {
  if (size == 1) return add_ring_schedule(c, plan_over_zigzag(c));
  const auto all_to_all = std::make_shared<const AllToAll>(c, size);
  const auto of_rank = [&](auto function) { return std::bind_front(function, all_to_all); };
  Plan plan = plan_over(c, of_rank(&AllToAll::own_queries), of_rank(&AllToAll::own_keys));
  plan.share = [all_to_all, all = Shard::whole(c.seq_len)](int rank) {
    return Share{all_to_all->group_queries(rank), all, all_to_all->heads(rank)};
  };
  const auto append = [&](Step (AllToAll::*step)(int, Payload) const, Payload payload) {
    append_step(plan, [all_to_all, step, payload](int rank) {
      return ((*all_to_all).*step)(rank, payload);
    });
  };
  const Passes ring =
      ring_passes(c, plan.visibility,
                  {of_rank(&AllToAll::group_queries), of_rank(&AllToAll::group_keys),
                   of_rank(&AllToAll::by_heads), Packing::kvpacked, size});
  append(&AllToAll::pack, Payload::inputs);
  append(&AllToAll::trade, Payload::inputs);
  append_phase(plan, ring.forward);
  append_step(plan, of_rank(&AllToAll::turn_lse));
  append(&AllToAll::trade, Payload::results);
  append(&AllToAll::unpack, Payload::results);
  if (!c.backward) return plan;
  append(&AllToAll::pack, Payload::dout);
  append(&AllToAll::trade, Payload::dout);
  append_phase(plan, ring.backward);
  append(&AllToAll::trade, Payload::gradients);
  append(&AllToAll::unpack, Payload::gradients);
  return plan;
}

}  // namespace ringbench
