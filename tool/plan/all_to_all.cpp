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
  AllToAll(Case c, int size, const PeerRuns& peers)
      : c_(std::move(c)),
        size_(size),
        peers_(peers),
        queries_(zigzag_sharding(c_, c_.query_len, c_.ranks / size)),
        keys_(zigzag_sharding(c_, c_.seq_len, c_.ranks / size)) {
    for (int member = 0; member < size; ++member) {
      copies_keys_ = copies_keys_ || heads(member).first % c_.group() != 0;
      kv_heads_before_.push_back(kv_heads_before_.back() + heads(member).read(c_.group()).size());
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
      for_each_part(bundle, rank, [&](size_t i, const RankRun& run, const View& packed) {
        step.operations.emplace_back(op::Copy{packed, heads_of(bundle.by_rows[i], bundle, run)});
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

  Step trade(int rank, Payload payload) const {
    const bool outward = payload == Payload::inputs || payload == Payload::dout;
    Step step;
    for (const Bundle& bundle : bundles(rank, payload)) {
      for (const RankRun& run : peers_.others(rank, group_of(rank))) {
        const Span own_rows = span_of(packed(bundle, run));
        const Span own_heads = span_of(slice(bundle, run));
        step.send(run.first, outward ? own_rows : own_heads);
        step.receive(run.first, outward ? own_heads : own_rows);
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
      for_each_part(bundle, rank, [&](size_t i, const RankRun& run, const View& packed) {
        step.operations.emplace_back(op::Copy{heads_of(bundle.by_rows[i], bundle, run), packed});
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
      return Bundle{rows.stored(), heads.stored(), true, 1};
    };
    if (payload == Payload::inputs) return {{{own.q}, {t.q}}, keys(own.kv, t.kv)};
    if (payload == Payload::gradients) return {{{own.dq}, {t.dq}}, keys(own.dkv, t.dkv)};
    if (payload == Payload::dout) return {Bundle{{own.dout}, {t.dout}}};
    return {{{own.result.out}, {t.result.out}}, {{own.result.lse}, {turned_lse(t)}, false, 1}};
  }

  RankRun group_of(int rank) const { return {rank - rank % size_, rank - rank % size_ + size_}; }

  // The members' heads of a tensor that has all of them. A KV head counts for each that reads it.
  View heads_of(const View& view, const Bundle& bundle, const RankRun& run) const {
    if (!bundle.of_keys) return view.heads({heads(run.first).first, heads(run.last - 1).last});
    const int member = run.first % size_;
    const int64_t first = heads(member).read(c_.group()).first;
    View part = view.heads(
        {first, first + kv_heads_before_[member + run.size()] - kv_heads_before_[member]});
    if (run.size() > 1) part.buffer.slot = kStandInSlot;
    return part;
  }

  // The peers' rows of this member's heads.
  Views slice(const Bundle& bundle, const RankRun& run) const {
    const auto rows_of = [&](int peer) {
      return Shard::contiguous(bundle.by_heads[0].shape.rows, size_, peer % size_);
    };
    const int64_t first = rows_of(run.first).begin;
    const int64_t last = rows_of(run.last - 1).end;
    Views views = bundle.by_heads;
    for (View& view : views) view = view.rows(first, last);
    return views;
  }

  // This member's rows of the peers' heads.
  Views packed(const Bundle& bundle, const RankRun& run) const {
    std::vector<Shape> shapes;
    shapes.reserve(bundle.by_rows.size());
    for (const View& view : bundle.by_rows) shapes.push_back(heads_of(view, bundle, run).shape);
    Buffer buffer{"packed", bundle.lane * size_ + run.first % size_};
    // The cost model knows keys by their buffer. The LSEs that share it are too few to matter.
    if (peers_.are_merged() && bundle.lane == 1) buffer.name = "packed_kv";
    return packed_views(buffer, bundle.by_heads[0].dtype, shapes, Layout::sbhd);
  }

  // Visits each tensor of each member's packed buffer. The rank's own needs no buffer.
  template <class Visit>
  void for_each_part(const Bundle& bundle, int rank, Visit visit) const {
    for (const RankRun& run : peers_.all(rank, group_of(rank))) {
      const Views views = run.first == rank ? slice(bundle, run) : packed(bundle, run);
      for (size_t i = 0; i < views.size(); ++i) visit(i, run, views[i]);
    }
  }

  // A KV head that several members read gets a gradient from each. They are rounded once, summed.
  void sum_copies(Step& step, const Bundle& bundle, int rank) const {
    const Views& targets = bundle.by_rows;
    const Views sums = packed_views({"dkv_of_copies"}, DType::fp32,
                                    {targets[0].shape, targets[1].shape}, Layout::sbhd);
    step.operations.emplace_back(op::Clear{span_of(sums)});
    for_each_part(bundle, rank, [&](size_t i, const RankRun& run, const View& packed) {
      const View sum = heads_of(sums[i], bundle, run);
      step.operations.emplace_back(op::Copy{sum, sum, packed});
    });
    for (size_t i = 0; i < sums.size(); ++i)
      step.operations.emplace_back(op::Copy{targets[i], sums[i]});
  }

  Case c_;
  int size_;
  PeerRuns peers_;
  std::function<Shard(int group)> queries_, keys_;
  bool copies_keys_ = false;  // some KV head is read by more than one member
  // The earlier members read this many KV heads, copies included.
  std::vector<int64_t> kv_heads_before_ = {0};
};

}  // namespace

Plan all_to_all_plan(const Case& c, int size, const PeerRuns& peers) {
  if (size == 1) return add_ring_schedule(c, plan_over_zigzag(c));
  const auto all_to_all = std::make_shared<const AllToAll>(c, size, peers);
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
