// All-gather attention: zigzag queries against the whole sequence of keys, which is gathered a few
// KV heads at a time. Each head takes one launch and needs no running state, at the price of memory
// that does not shrink with the ranks.
//
// Equal shards travel by collectives, which bring a shard into a host once and not once for each
// rank there. Collectives have no form for unequal ones, which are sent to each peer.
#include "tool/plan/abridged.hpp"
#include "tool/plan/ring_schedule.hpp"

namespace ringbench {
namespace {

// A round takes as many KV heads as gather into this much, and at least one.
constexpr int64_t kGatheredBytes = int64_t{256} << 20;
// The first gather has nothing to hide behind, so it is kept to a small part.
constexpr int64_t kFewestRounds = 4;

int64_t kv_heads_per_round(const Case& c) {
  const int64_t head_bytes = c.batch * c.seq_len * c.kv_row_bytes();
  return std::max<int64_t>(std::min(kGatheredBytes / head_bytes, c.kv_heads / kFewestRounds), 1);
}

// Views packed keys and values as one tensor, for the copies that treat them alike.
View as_tokens(const KeyValues& kv) {
  View tokens = kv.k;
  tokens.shape.dim = kv.k.shape.heads * (kv.k.shape.dim + (kv.latent ? 0 : kv.v.shape.dim));
  tokens.shape.heads = 1;
  return tokens;
}

// These are one rank's tensors for the heads of one round.
struct Round {
  Tensors own;         // These are the caller's, cut to the round's heads.
  Tensors work;        // These are the kernel's, with all keys in global order.
  KeyValues arriving;  // All keys are gathered into this, in rank order.
  KeyValues leaving;   // Their gradients are scattered from this, in rank order.
  int rank = 0;
};

// Each cycle of the pipeline is two steps. The first only copies. In the second, the keys of one
// round are gathered while the round before is computed and the gradients of the one before that
// are scattered. The backward pass gathers the keys again, since keeping them would take the memory
// that the rounds save.
class GatherPipeline {
 public:
  enum class Pass { forward, backward };

  GatherPipeline(Case c, const Plan& plan, const PeerRuns& peers)
      : c_(std::move(c)),
        queries_(plan.queries),
        keys_(plan.keys),
        first_keys_(keys_(0)),
        peers_(peers),
        round_heads_(kv_heads_per_round(c_)),
        equal_shards_(first_keys_.size() * c_.ranks == c_.seq_len) {}

  // The last round is computed one cycle late. Its gradients are summed three cycles late, in the
  // first step of that cycle.
  int64_t steps(Pass pass) const {
    if (pass == Pass::forward) return 2 * (rounds() + 1);
    return 2 * (rounds() + 2) + 1;
  }

  Step step(int rank, int64_t index, Pass pass) const {
    const bool backward = pass == Pass::backward;
    Step step;
    // A stage works on the round that entered the pipeline `lag` cycles ago, if there is one.
    const auto stage = [&](int64_t lag, void (GatherPipeline::*add)(Step&, const Round&) const) {
      const int64_t number = index / 2 - lag;
      if (number >= 0 && number < rounds()) (this->*add)(step, round(rank, number));
    };
    if (index % 2 == 0) {
      // The oldest round goes first, because each stage frees the buffer that the next one fills.
      if (backward) stage(3, &GatherPipeline::sum_gradients);
      if (backward) stage(2, &GatherPipeline::select_gradients);
      stage(1, &GatherPipeline::place_keys);
      stage(0, &GatherPipeline::pack_keys);
    } else {
      stage(0, &GatherPipeline::gather);
      stage(1, backward ? &GatherPipeline::attend_backward : &GatherPipeline::attend);
      if (backward) stage(2, &GatherPipeline::scatter);
    }
    return step;
  }

  // The first round has the most heads, and the last reaches the ends of the caller's tensors. So
  // the steps that those two take through the pipeline name every buffer at its largest.
  Sizing sizing(int rank, Pass pass) const {
    Sizing sizing{.intervals = pass == Pass::forward ? queries_(rank).size() : c_.seq_len};
    const int64_t last_enters = 2 * (rounds() - 1);
    const int64_t steps_of_a_round = steps(pass) - last_enters;
    for (int64_t index = 0; index < steps_of_a_round; ++index) {
      sizing.steps.push_back(index);
      if (last_enters + index >= steps_of_a_round) sizing.steps.push_back(last_enters + index);
    }
    return sizing;
  }

 private:
  using Route = op::MoveTokens::Route;

  int64_t rounds() const { return ceil_div(c_.kv_heads, round_heads_); }

  Round round(int rank, int64_t number) const {
    const Heads kv_heads{number * round_heads_, std::min((number + 1) * round_heads_, c_.kv_heads)};
    const Heads heads{kv_heads.first * c_.group(), kv_heads.last * c_.group()};
    Tensors own = tensors_of(c_, queries_(rank), keys_(rank));
    for (View* view : {&own.q, &own.slopes, &own.result.out, &own.result.lse, &own.dout, &own.dq}) {
      *view = view->heads(heads);
    }
    own.kv = own.kv.heads(kv_heads);
    own.dkv = own.dkv.heads(kv_heads);
    Tensors work = tensors_of_heads(c_, own.queries, Shard::whole(c_.seq_len), heads);
    work.q = own.q;
    return {.own = own,
            .work = work,
            .arriving = work.packed({"kv_arriving"}, c_.dtype_of_kv(), c_.seq_len),
            .leaving = work.packed({"dkv_leaving"}, DType::fp32, c_.seq_len),
            .rank = rank};
  }

  // In rank order, the rank's keys begin at this row. The earlier ranks hold the first chunks of
  // each period, and in a zigzag also the last.
  int64_t first_row(int rank) const {
    Shard earlier{
        .end = c_.seq_len, .period = first_keys_.period, .chunk = rank * first_keys_.chunk};
    const int64_t from_front = earlier.size();
    if (!first_keys_.borders) return from_front;
    earlier.phase = earlier.period - rank;
    return from_front + earlier.size();
  }

  KeyValues part(const KeyValues& in_rank_order, const RankRun& ranks) const {
    return in_rank_order.rows(first_row(ranks.first), first_row(ranks.last));
  }
  KeyValues own_part(const KeyValues& in_rank_order, const Round& r) const {
    return part(in_rank_order, {r.rank, r.rank + 1});
  }

  std::vector<RankRun> owners(const Round& r) const { return peers_.all(r.rank, {0, c_.ranks}); }
  std::vector<RankRun> peers(const Round& r) const { return peers_.others(r.rank, {0, c_.ranks}); }

  // Returns where the rank receives the peers' gradients of the rank's own keys.
  View returned(const Round& r, const RankRun& from) const {
    const int64_t rows = r.own.keys.size();
    const int earlier_peers = (from.first - r.rank - 1 + c_.ranks) % c_.ranks;
    View view = as_tokens(r.leaving).rows(0, from.size() * rows);
    view.buffer = {"dkv_returned"};
    view.offset = earlier_peers * rows * view.shape.batch * view.shape.dim;
    return view;
  }

  void pack_keys(Step& step, const Round& r) const {
    add_copies(step, own_part(r.arriving, r), r.own.kv);
  }

  void gather(Step& step, const Round& r) const {
    if (equal_shards_) {
      step.transfers.push_back(
          {.kind = TransferKind::all_gather, .span = as_tokens(r.arriving).span()});
      return;
    }
    const Span own = as_tokens(own_part(r.arriving, r)).span();
    for (const RankRun& run : peers(r)) {
      step.send(run.first, repeated(own, run.size()));
      step.receive(run.first, as_tokens(part(r.arriving, run)).span());
    }
  }

  void place_keys(Step& step, const Round& r) const {
    for (const RankRun& run : owners(r)) {
      step.operations.emplace_back(op::MoveTokens{.target = as_tokens(r.work.kv),
                                                  .source = as_tokens(part(r.arriving, run)),
                                                  .route = Route::place,
                                                  .shard = keys_(run.first)});
    }
  }

  // Kernels need dense slopes and LSEs. A few heads of a batch are not dense, so they are copied.
  op::Pairing pairing(Step& step, const Round& r) const {
    if (c_.alibi) step.operations.emplace_back(op::Copy{r.work.slopes, r.own.slopes});
    return r.work.against(r.work.kv, r.work.keys);
  }

  void attend(Step& step, const Round& r) const {
    const View& lse = r.work.result.lse;
    const op::Attend call{.pairing = pairing(step, r),
                          .result = {.out = r.own.result.out, .lse = lse},
                          .sinks = r.work.sinks};
    step.operations.insert(step.operations.end(), {call, op::Copy{r.own.result.lse, lse}});
  }

  void attend_backward(Step& step, const Round& r) const {
    const Tensors& t = r.work;
    const op::AttendBackward call{.pairing = pairing(step, r),
                                  .dout = r.own.dout,
                                  .lse = t.result.lse,
                                  .delta = t.delta(),
                                  .dq = t.dq,
                                  .dkv = t.dkv};
    step.operations.insert(
        step.operations.end(),
        {op::Copy{t.result.lse, r.own.result.lse},
         op::RowDots{t.delta(), r.own.dout, r.own.result.out}, op::Clear{t.dq.span()},
         op::Clear{as_tokens(t.dkv).span()}, call, op::Copy{r.own.dq, t.dq}});
  }

  void select_gradients(Step& step, const Round& r) const {
    for (const RankRun& run : owners(r)) {
      step.operations.emplace_back(op::MoveTokens{.target = as_tokens(part(r.leaving, run)),
                                                  .source = as_tokens(r.work.dkv),
                                                  .route = Route::select,
                                                  .shard = keys_(run.first)});
    }
  }

  void scatter(Step& step, const Round& r) const {
    if (equal_shards_) {
      step.transfers.push_back(
          {.kind = TransferKind::reduce_scatter, .span = as_tokens(r.leaving).span()});
      return;
    }
    for (const RankRun& run : peers(r)) {
      step.send(run.first, as_tokens(part(r.leaving, run)).span());
      step.receive(run.first, returned(r, run).span());
    }
  }

  // A reduce-scatter has already added the peers' gradients.
  void sum_gradients(Step& step, const Round& r) const {
    const KeyValues sum = own_part(r.leaving, r);
    if (!equal_shards_) {
      for (const RankRun& run : peers(r)) {
        const View sums = repeated(as_tokens(sum), run.size());
        step.operations.emplace_back(
            op::Copy{.target = sums, .source = sums, .addend = returned(r, run)});
      }
    }
    add_copies(step, r.own.dkv, sum);
  }

  Case c_;
  std::function<Shard(int)> queries_;
  std::function<Shard(int)> keys_;
  Shard first_keys_;  // These are the first rank's, and show how all are dealt.
  PeerRuns peers_;
  int64_t round_heads_;  // A round takes this many KV heads.
  bool equal_shards_;
};

}  // namespace

Plan allgather_plan_with(const Case& c, const PeerRuns& peers) {
  Plan plan = plan_over_zigzag(c);
  // One rank has nothing to gather, and the ring's schedule spares it the copies.
  if (c.ranks == 1) return add_ring_schedule(c, std::move(plan));
  const auto pipeline = std::make_shared<const GatherPipeline>(c, plan, peers);
  const auto append_pass = [&](GatherPipeline::Pass pass) {
    const auto step = [pipeline, pass](int rank, int64_t index) {
      return pipeline->step(rank, index, pass);
    };
    const auto sizing = [pipeline, pass](int rank) { return pipeline->sizing(rank, pass); };
    append_phase(plan, {.steps = pipeline->steps(pass), .step = step, .sizing = sizing});
  };
  append_pass(GatherPipeline::Pass::forward);
  if (c.backward) append_pass(GatherPipeline::Pass::backward);
  return plan;
}

Plan allgather_plan(const Case& c) { return allgather_plan_with(c, {}); }

}  // namespace ringbench
