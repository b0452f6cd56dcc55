// These faults change how blocks add up. A plan merges in one of two ways. An Attend takes the
// state so far as its prior, or a Weigh prepares a rank's partial result for a reduction over the
// ranks.
#include <numbers>

#include "tool/verify/bounds.hpp"
#include "tool/verify/faults/edits.hpp"

namespace ringbench::edit {
namespace {

bool merges_by_reduction(EditablePlan& plan) { return !plan.all<op::Weigh>().empty(); }

// Returns the blocks that have work and are merged into an earlier one.
std::vector<op::Attend*> later_blocks(EditablePlan& plan) {
  std::vector<op::Attend*> attends = plan.all<op::Attend>();
  std::erase_if(attends,
                [&](const op::Attend* a) { return !a->prior.out || plan.pairs(a->pairing) == 0; });
  return attends;
}

// This is a rank's last block, or null. In a reduction each rank has one block, so only the rank
// with the last query's first key spoils its own.
op::Attend* block_to_spoil(EditablePlan& plan) {
  if (!merges_by_reduction(plan)) {
    const std::vector<op::Attend*> later = later_blocks(plan);
    if (later.empty()) return nullptr;
    return later.back();
  }
  op::Attend* own = plan.all<op::Attend>().front();
  const auto [first, last] = visible_keys(plan.visibility, 0, plan.c.real_queries(0) - 1);
  if (first < last && own->pairing.keys.contains(first)) return own;
  return nullptr;
}

// Runs what `spoil` returns on every partial result, just before it is merged.
bool before_merges(EditablePlan& plan, const std::function<Operations(const StateView&)>& spoil) {
  const bool merges = merges_by_reduction(plan) || !later_blocks(plan).empty();
  const auto preceded = [&](const StateView& partial, const Operation& merge) {
    Operations operations;
    if (partial.out) operations = spoil(partial);
    operations.push_back(merge);
    return operations;
  };
  plan.replace<op::Attend>(
      [&](const op::Attend& attend) { return preceded(attend.prior, attend); });
  plan.replace<op::Weigh>([&](const op::Weigh& weigh) { return preceded(weigh.partial, weigh); });
  return merges;
}

// Computes the block without a prior, into a state of its own that is shaped as `out` and `lse`.
op::Attend attend_alone(const op::Pairing& pairing, const View& out, const View& lse) {
  return {.pairing = pairing,
          .result = {.out = dense_view({"block_out"}, DType::fp32, out.shape),
                     .lse = scratch_like({"block_lse"}, lse)}};
}

// Overwrites the output so far with the mean of the blocks' outputs, and leaves the LSE right.
Operations averaged(const op::Attend& attend) {
  const op::Attend block = attend_alone(attend.pairing, attend.result.out, attend.result.lse);
  Shape shape = attend.result.out.shape;
  ++shape.dim;  // Weigh puts the weight after each row.
  const View sums = dense_view({"block_sums"}, DType::fp32, shape);
  // Against its own LSE, every block has a weight of 1.
  const View own_lse = block.result.lse;
  if (!attend.prior.out)
    return {attend, block, op::Weigh{.sums = sums, .partial = block.result, .max_lse = own_lse}};
  const View term = dense_view({"block_term"}, DType::fp32, shape);
  const StateView mean{.out = attend.result.out,
                       .lse = scratch_like({"mean_lse"}, attend.result.lse)};
  return {attend, block, op::Weigh{.sums = term, .partial = block.result, .max_lse = own_lse},
          op::Copy{.target = sums, .source = sums, .addend = term},
          op::Normalize{.result = mean, .sums = sums, .max_lse = own_lse}};
}

// Whether the first query sees few enough keys to show one more unit in its softmax's denominator.
// Beside very many keys, that unit is lost in fp32.
bool has_short_row(const EditablePlan& plan, const Shard& queries) {
  constexpr int64_t kMostKeys = 4096;
  for (int64_t b = 0; b < plan.c.batch && queries.size() > 0; ++b) {
    const auto [first, last] = visible_keys(plan.visibility, b, queries.token(0));
    if (last - first <= kMostKeys) return true;
  }
  return false;
}

// Whether the queries of the rank's first block see nothing of some shard that they are merged
// with.
bool meets_empty_shard(EditablePlan& plan, const op::Pairing& first) {
  if (plan.pairs(first) == 0) return true;
  if (merges_by_reduction(plan)) return false;
  for (int owner = 0; owner < plan.original.ranks; ++owner) {
    if (count_pairs(plan.visibility, first.queries, plan.original.keys(owner)) == 0) return true;
  }
  return false;
}

}  // namespace

bool drop_block(EditablePlan& plan) {
  op::Attend* block = block_to_spoil(plan);
  if (block == nullptr) return false;
  keep_keys(block->pairing, 0);
  return true;
}

bool repeat_block(EditablePlan& plan) {
  const op::Attend* block = block_to_spoil(plan);
  plan.replace<op::Attend>([block](const op::Attend& attend) -> Operations {
    if (&attend != block) return {attend};
    op::Attend first = attend;
    op::Attend again = attend;
    first.sinks = {};
    if (attend.prior.out) first.result = attend.prior;
    again.prior = first.result;
    return {first, again};
  });
  return block != nullptr;
}

// The second block reads the first one's keys. Only the first block stays where it is, whereas a
// later one would be overwritten while it is read.
bool stale_buffer(EditablePlan& plan) {
  const std::vector<op::Attend*> later = later_blocks(plan);
  if (later.empty()) return false;
  const op::Pairing& previous = plan.all<op::Attend>().front()->pairing;
  op::Pairing& next = later.front()->pairing;
  if (next.paged || next.keys == previous.keys) return false;
  next.kv = previous.kv;
  keep_keys(next, std::min(next.keys.size(), previous.keys.size()));
  return true;
}

bool unweighted_merge(EditablePlan& plan) {
  for (op::Weigh* weigh : plan.all<op::Weigh>()) weigh->max_lse = weigh->partial.lse;
  if (later_blocks(plan).empty()) return merges_by_reduction(plan);
  plan.replace<op::Attend>(averaged);
  return true;
}

// The ranks' outputs are added up as they are, and the LSE stays right.
bool unweighted_sum(EditablePlan& plan) {
  plan.replace<op::Weigh>([](const op::Weigh& weigh) -> Operations {
    View outputs = weigh.sums;
    outputs.shape = weigh.partial.out.shape;
    return {weigh, op::Copy{.target = outputs, .source = weigh.partial.out}};
  });
  plan.replace<op::Normalize>([](const op::Normalize& normalize) -> Operations {
    View outputs = normalize.sums;
    outputs.shape = normalize.result.out.shape;
    return {normalize, op::Copy{.target = normalize.result.out, .source = outputs}};
  });
  return merges_by_reduction(plan);
}

// Every rank cuts its LSEs from the start of those of all the heads. The output stays right.
bool first_heads_lse(EditablePlan& plan) {
  const Heads own = plan.original.own_heads(plan.rank);
  if (own.first == 0 || own.size() == 0) return false;
  const View first = plan.all<op::Weigh>().front()->max_lse.heads({0, own.size()});
  plan.replace<op::Normalize>([&](const op::Normalize& normalize) -> Operations {
    return {op::Copy{.target = normalize.max_lse, .source = first}, normalize};
  });
  return true;
}

bool lse_base2(EditablePlan& plan) {
  return before_merges(plan, [&](const StateView& partial) -> Operations {
    const View natural = scratch_like({"natural_lse"}, partial.lse);
    const View factor = plan.filled(natural.shape, std::numbers::log2e_v<float>);
    return {op::Copy{.target = natural, .source = partial.lse},
            op::RowDots{.dots = partial.lse, .left = natural, .right = factor}};
  });
}

// An empty shard is merged with an output of 0 and an LSE of 0. A sink of 0 does the same.
bool empty_lse_zero(EditablePlan& plan) {
  const std::vector<op::Attend*> attends = plan.all<op::Attend>();
  if (attends.empty()) return false;
  op::Attend& first = *attends.front();
  const op::Pairing& p = first.pairing;
  const bool has_all_keys = p.keys.size() == plan.c.seq_len;
  if (first.sinks || has_all_keys) return false;
  if (!meets_empty_shard(plan, p) || !has_short_row(plan, p.queries)) return false;
  first.sinks = dense_view({"zero_lse"}, DType::fp32,
                           {.batch = 1, .rows = 1, .heads = p.q.shape.heads, .dim = 1});
  const op::Clear clear{first.sinks.span()};
  Operations& opening = plan.steps[plan.original.setup_steps].operations;
  opening.insert(opening.begin(), clear);
  return true;
}

bool bf16_accumulator(EditablePlan& plan) {
  // In 16 bits, only the count of misrounded outputs can show this fault.
  if (is_narrower_than_fp32(plan.c.dtype) && !rounds_only_the_output(plan.c)) return false;
  return before_merges(plan, [](const StateView& partial) -> Operations {
    const View rounded = dense_view({"rounded_out"}, DType::bf16, partial.out.shape);
    return {op::Copy{.target = rounded, .source = partial.out},
            op::Copy{.target = partial.out, .source = rounded}};
  });
}

bool sink_per_rank(EditablePlan& plan) {
  if (!plan.c.sinks) return false;
  const std::vector<op::Attend*> attends = plan.all<op::Attend>();
  View sinks = view_of(plan.ports.inputs, TensorId::sinks);
  for (const op::Attend* attend : attends) {
    if (attend->sinks) sinks = attend->sinks;  // These may be of only some of the heads.
  }
  bool changed = false;
  for (op::Attend* attend : attends) {
    changed = changed || (!attend->sinks && attend->pairing.queries.size() > 0);
    attend->sinks = sinks;
  }
  return changed;
}

bool block_lse_backward(EditablePlan& plan) {
  bool changed = false;
  plan.replace<op::AttendBackward>([&](op::AttendBackward backward) -> Operations {
    const op::Pairing& p = backward.pairing;
    if (plan.pairs(p) == count_pairs(plan.visibility, p.queries, Shard::whole(plan.c.seq_len)))
      return {backward};
    changed = true;
    const op::Attend block = attend_alone(p, backward.dout, backward.lse);
    backward.lse = block.result.lse;
    return {block, backward};
  });
  return changed;
}

// The last rank adds its part of dK and dV for the first block of keys to a buffer that nobody
// reads.
bool lost_hop(EditablePlan& plan) {
  if (plan.original.ranks == 1 || plan.rank != plan.original.ranks - 1 || plan.c.layer)
    return false;
  bool changed = false;
  plan.replace<op::AttendBackward>([&](op::AttendBackward backward) -> Operations {
    if (!backward.pairing.keys.contains(0) || plan.pairs(backward.pairing) == 0) return {backward};
    changed = true;
    backward.dkv = {.k = scratch_like({"lost_dk"}, backward.dkv.k),
                    .v = scratch_like({"lost_dv"}, backward.dkv.v)};
    return {op::Clear{backward.dkv.k.span()}, op::Clear{backward.dkv.v.span()}, backward};
  });
  return changed;
}

}  // namespace ringbench::edit
