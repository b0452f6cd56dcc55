#include "tool/verify/faults/faults.hpp"

#include <array>

#include "tool/problem/fail.hpp"
#include "tool/verify/faults/edits.hpp"

namespace ringbench {
namespace {

using enum Stage;

constexpr std::string_view kMerges =
    "two or more ranks whose partial results are merged, as in ring, striped or tree";

// clang-format off
constexpr auto kFaults = std::to_array<Fault>({
  {"zero-output", edit::zero_output, ring, "an output"},
  {"drop-block", edit::drop_block, ring, kMerges},
  {"repeat-block", edit::repeat_block, ring, kMerges},
  {"stale-buffer", edit::stale_buffer, ring,
   "two or more ranks that pass keys on, as in ring or striped"},
  {"unweighted-merge", edit::unweighted_merge, ring, kMerges},
  {"lse-base2", edit::lse_base2, ring, kMerges},
  {"wrong-direction", edit::wrong_direction, causal_ring,
   "three or more ranks that pass their shards on, as in ring or striped, and a mask"},
  {"local-mask", edit::local_mask, causal_ring,
   "two or more ranks, and a mask that differs between their shards, such as causal in a ring"},
  {"mask-leak", edit::mask_leak, causal_ring, "a causal mask, and a query that is not the last"},
  {"mask-short", edit::mask_short, causal_ring, "a causal mask"},
  {"striped-diagonal", edit::striped_diagonal, striped,
   "--algorithm striped, two or more ranks and a causal mask"},
  {"permuted-output", edit::permuted_output, striped,
   "queries that are dealt out of order and stay on their ranks, as in striped, and no more of "
   "them than keys"},
  {"bf16-accumulator", edit::bf16_accumulator, striped,
   "two or more ranks whose partial results are merged, and in 16 bits no --alibi, --sinks, "
   "--dropout or --layer"},
  {"window-edge", edit::window_edge, window, "a --window that hides some keys"},
  {"document-leak", edit::document_leak, documents,
   "two or more --documents, the last boundary within a block that the ranks attend to"},
  {"attend-padding", edit::attend_padding, padding,
   "--mask padding with --lengths that leave padding beside real keys, outside a paged cache"},
  {"drop-tail", edit::drop_tail, uneven,
   "a --seq-len that --ranks does not divide, whose last keys are seen"},
  {"empty-lse-zero", edit::empty_lse_zero, short_decode,
   "merged partial results, and queries that see nothing of one rank and at most 4,096 keys"},
  {"gqa-modulo", edit::gqa_modulo, groups, "--kv-heads above 1 and below --heads, without --layer"},
  {"sink-per-rank", edit::sink_per_rank, sinks,
   "--sinks, and two or more ranks whose partial results are merged"},
  {"local-rotary", edit::local_rotary, rotary, "--layer --rotary, and two or more ranks"},
  {"dkv-not-returned", edit::dkv_not_returned, backward,
   "--backward without --layer, and two or more ranks"},
  {"block-lse-backward", edit::block_lse_backward, backward,
   "--backward, and two or more ranks that take the keys a block at a time"},
  {"gradient-times-ranks", edit::gradient_times_ranks, backward,
   "--backward, and two or more ranks"},
});
// clang-format on

const Fault& fault_named(std::string_view name) {
  const auto* const found = std::ranges::find(kFaults, name, &Fault::name);
  if (found == kFaults.end()) refuse("there is no fault {}", quote(name));
  return *found;
}

std::vector<int64_t> tokens_of(const std::vector<RowId>& rows) {
  std::vector<int64_t> tokens(rows.size());
  std::ranges::transform(rows, tokens.begin(), &RowId::token);
  std::ranges::sort(tokens);
  tokens.erase(std::ranges::unique(tokens).begin(), tokens.end());
  return tokens;
}

}  // namespace

std::span<const Fault> faults() { return kFaults; }

std::optional<std::string> why_fault_unsupported(const Job& job, const Plan& sound) {
  if (job.checking.fault.empty()) return {};
  const Fault& fault = fault_named(job.checking.fault);
  for (int rank = 0; rank < sound.ranks; ++rank) {
    EditablePlan script(job.c, sound, rank);
    if (fault.edit(script)) return {};
  }
  return text("{} would not show here; it needs {}", fault.name, fault.needs);
}

Planted plant(const Job& job, const Plan& sound, const Sample& sample, int rank) {
  const Checking& checking = job.checking;
  if (checking.fault.empty() && !checking.only_checked_rows && !checking.keys_in_thirds) {
    return {sound};
  }
  EditablePlan script(job.c, sound, rank);
  if (!checking.fault.empty()) fault_named(checking.fault).edit(script);
  if (checking.keys_in_thirds) attend_in_thirds(script);
  if (checking.only_checked_rows) attend_only_to(script, tokens_of(sample.queries));
  Planted planted{script.plan()};
  if (const auto value = script.constant) {
    planted.inputs[TensorId::constant].stored =
        [value = *value](const RowId&, std::span<float> row) { row[0] = value; };
  }
  return planted;
}

}  // namespace ringbench
