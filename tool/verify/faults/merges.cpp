// Faults in how blocks add up. A plan merges in two ways: an Attend takes the state so far as its
// prior, or a Weigh prepares a rank's partial result for a sum over the ranks.
#include <numbers>

#include "tool/verify/bounds.hpp"
#include "tool/verify/faults/edits.hpp"

namespace ringbench::edit {
namespace {

bool reduces(EditablePlan& s) { return !s.all<op::Weigh>().empty(); }

// The blocks with work that are merged into an earlier one.
std::vector<op::Attend*> later_blocks(EditablePlan& s) {
  std::vector<op::Attend*> attends = s.all<op::Attend>();
  std::erase_if(attends,
                [&](const op::Attend* a) { return !a->prior.out || s.pairs(a->pairing) == 0; });
  return attends;
}

// A rank's last block; in a reduction, that of the one rank with the last query's first key.
op::Attend* one_block(EditablePlan& s) {
  if (!reduces(s)) {
    const std::vector<op::Attend*> later = later_blocks(s);
    return later.empty() ? nullptr : later.back();
  }
  op::Attend* own = s.all<op::Attend>().front();
  const auto [first, last] = visible_keys(s.visibility, 0, s.c.real_queries(0) - 1);
  return first < last && own->pairing.keys.contains(first) ? own : nullptr;
}

// Runs what `spoil` returns on every partial result, just before it is merged.
bool before_merges(EditablePlan& s, const std::function<Operations(const StateView&)>& spoil) {
  const bool merges = reduces(s) || !later_blocks(s).empty();
  const auto preceded = [&](const StateView& partial, const Operation& merge) {
    Operations operations = partial.out ? spoil(partial) : Operations{};
    operations.push_back(merge);
    return operations;
  };
  s.replace<op::Attend>([&](const op::Attend& attend) { return preceded(attend.prior, attend); });
  s.replace<op::Weigh>([&](const op::Weigh& weigh) { return preceded(weigh.partial, weigh); });
  return merges;
}

// The block on its own, into a state of its own.
op::Attend alone(const op::Pairing& pairing, const View& out, const View& lse) {
  return {
      pairing, {}, {dense_view({"block_out"}, DType::fp32, out.shape), spare({"block_lse"}, lse)}};
}

// Overwrites the output so far with the mean of the blocks' outputs, and leaves the LSE right.
Operations averaged(const op::Attend& attend) {
  const op::Attend block = alone(attend.pairing, attend.result.out, attend.result.lse);
  Shape shape = attend.result.out.shape;
  ++shape.dim;
  const View sums = dense_view({"block_sums"}, DType::fp32, shape);
  const View term = attend.prior.out ? dense_view({"block_term"}, DType::fp32, shape) : sums;
  Operations operations = {attend, block, op::Weigh{term, block.result, block.result.lse}};
  if (!attend.prior.out) return operations;
  const StateView mean{attend.result.out, spare({"mean_lse"}, attend.result.lse)};
  operations.insert(operations.end(),
                    {op::Copy{sums, sums, term}, op::Normalize{mean, sums, block.result.lse}});
  return operations;
}

// One more unit in the softmax's denominator is lost in fp32 beside very many keys.
bool has_short_row(const EditablePlan& s, const Shard& queries) {
  constexpr int64_t kMostKeys = 4096;
  for (int64_t b = 0; b < s.c.batch && queries.size() > 0; ++b) {
    const auto [first, last] = visible_keys(s.visibility, b, queries.token(0));
    if (last - first <= kMostKeys) return true;
  }
  return false;
}

}  // namespace

bool drop_block(EditablePlan& s) {
  op::Attend* block = one_block(s);
  if (block != nullptr) keep_keys(block->pairing, 0);
  return block != nullptr;
}

bool repeat_block(EditablePlan& s) {
  const op::Attend* block = one_block(s);
  s.replace<op::Attend>([block](const op::Attend& attend) -> Operations {
    if (&attend != block) return {attend};
    op::Attend first = attend;
    op::Attend again = attend;
    first.sinks = {};
    first.result = again.prior = attend.prior.out ? attend.prior : attend.result;
    return {first, again};
  });
  return block != nullptr;
}

// Only the first block stays where it is; later ones are being overwritten by then.
bool stale_buffer(EditablePlan& s) {
  const std::vector<op::Attend*> later = later_blocks(s);
  if (later.empty()) return false;
  const op::Pairing& previous = s.all<op::Attend>().front()->pairing;
  op::Pairing& next = later.front()->pairing;
  if (next.paged || next.keys == previous.keys) return false;
  next.kv = previous.kv;
  keep_keys(next, std::min(next.keys.size(), previous.keys.size()));
  return true;
}

bool unweighted_merge(EditablePlan& s) {
  for (op::Weigh* weigh : s.all<op::Weigh>()) weigh->max_lse = weigh->partial.lse;
  if (later_blocks(s).empty()) return reduces(s);
  s.replace<op::Attend>(averaged);
  return true;
}

bool lse_base2(EditablePlan& s) {
  return before_merges(s, [&](const StateView& partial) -> Operations {
    const View natural = spare({"natural_lse"}, partial.lse);
    const View factor = s.filled(natural.shape, std::numbers::log2e_v<float>);
    return {op::Copy{natural, partial.lse}, op::RowDots{partial.lse, natural, factor}};
  });
}

// Merging the state (0, 0) is what a sink of 0 does.
bool empty_lse_zero(EditablePlan& s) {
  const std::vector<op::Attend*> attends = s.all<op::Attend>();
  if (attends.empty()) return false;
  op::Attend& first = *attends.front();
  const op::Pairing& p = first.pairing;
  bool meets_empty = s.pairs(p) == 0;
  for (int owner = 0; owner < s.sound.ranks && !reduces(s); ++owner) {
    meets_empty = meets_empty || count_pairs(s.visibility, p.queries, s.sound.keys(owner)) == 0;
  }
  if (!meets_empty || first.sinks || p.keys.size() == s.c.seq_len || !has_short_row(s, p.queries))
    return false;
  first.sinks = dense_view({"zero_lse"}, DType::fp32, {1, 1, p.q.shape.heads, 1});
  const op::Clear clear{first.sinks.span()};
  Operations& opening = s.steps[s.sound.setup_steps].operations;
  opening.insert(opening.begin(), clear);
  return true;
}

bool bf16_accumulator(EditablePlan& s) {
  if (s.c.dtype != DType::fp32 && !rounds_only_the_output(s.c)) return false;
  return before_merges(s, [](const StateView& partial) -> Operations {
    const View rounded = dense_view({"rounded_out"}, DType::bf16, partial.out.shape);
    return {op::Copy{rounded, partial.out}, op::Copy{partial.out, rounded}};
  });
}

bool sink_per_rank(EditablePlan& s) {
  if (!s.c.sinks) return false;
  const std::vector<op::Attend*> attends = s.all<op::Attend>();
  View sinks = view_of(s.ports.inputs, TensorId::sinks);
  for (const op::Attend* attend : attends) {
    if (attend->sinks) sinks = attend->sinks;  // these may be of some heads only
  }
  bool changed = false;
  for (op::Attend* attend : attends) {
    changed = changed || (!attend->sinks && attend->pairing.queries.size() > 0);
    attend->sinks = sinks;
  }
  return changed;
}

bool block_lse_backward(EditablePlan& s) {
  bool changed = false;
  s.replace<op::AttendBackward>([&](op::AttendBackward backward) -> Operations {
    const op::Pairing& p = backward.pairing;
    if (s.pairs(p) == count_pairs(s.visibility, p.queries, Shard::whole(s.c.seq_len)))
      return {backward};
    changed = true;
    const op::Attend block = alone(p, backward.dout, backward.lse);
    backward.lse = block.result.lse;
    return {block, backward};
  });
  return changed;
}

}  // namespace ringbench::edit
