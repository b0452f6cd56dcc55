#include "tool/verify/faults/faults.hpp"

#include <array>

#include "tool/problem/fail.hpp"
#include "tool/verify/faults/edits.hpp"

namespace ringbench {
namespace {

constexpr std::string_view kMerges =
    "two or more ranks whose partial results are merged, as in ring, striped or tree";

constexpr std::string_view kGradients = "--backward without --layer, and tokens on the last rank";

constexpr std::string_view kRotaryColumns = "--latent, and a --value-dim below --head-dim";

constexpr std::string_view kSplitHeads = "--algorithm dcp, with two or more ranks and heads";

constexpr std::array kFaults = {
    Fault{.name = "zero-output",
          .edit = edit::zero_output,
          .scenario = Scenario::ring,
          .needs = "an output"},
    Fault{.name = "drop-block",
          .edit = edit::drop_block,
          .scenario = Scenario::ring,
          .needs = kMerges},
    Fault{.name = "repeat-block",
          .edit = edit::repeat_block,
          .scenario = Scenario::ring,
          .needs = kMerges},
    Fault{.name = "stale-buffer",
          .edit = edit::stale_buffer,
          .scenario = Scenario::ring,
          .needs = "two or more ranks that pass keys on, as in ring or striped"},
    Fault{.name = "unweighted-merge",
          .edit = edit::unweighted_merge,
          .scenario = Scenario::ring,
          .needs = kMerges},
    Fault{
        .name = "lse-base2", .edit = edit::lse_base2, .scenario = Scenario::ring, .needs = kMerges},
    Fault{.name = "stray-row",
          .edit = edit::stray_row,
          .scenario = Scenario::ring,
          .needs = "attention without --layer"},
    Fault{.name = "out-factor",
          .edit = edit::small_factor_on<TensorId::out>,
          .scenario = Scenario::ring,
          .needs = "attention without --layer, and queries on the last rank"},
    Fault{.name = "wrong-direction",
          .edit = edit::wrong_direction,
          .scenario = Scenario::causal_ring,
          .needs =
              "three or more ranks that pass their shards on, as in ring or striped, and a mask"},
    Fault{.name = "local-mask",
          .edit = edit::local_mask,
          .scenario = Scenario::causal_ring,
          .needs = "two or more ranks, and a mask that differs between their shards, such as "
                   "causal in a ring"},
    Fault{.name = "mask-leak",
          .edit = edit::mask_leak,
          .scenario = Scenario::causal_ring,
          .needs = "a causal mask without --block-causal, and a query that is not the last"},
    Fault{.name = "mask-short",
          .edit = edit::mask_short,
          .scenario = Scenario::causal_ring,
          .needs = "a causal mask without --block-causal"},
    Fault{.name = "striped-diagonal",
          .edit = edit::striped_diagonal,
          .scenario = Scenario::striped,
          .needs = "--algorithm striped, two or more ranks and a causal mask"},
    Fault{.name = "permuted-output",
          .edit = edit::permuted_output,
          .scenario = Scenario::striped,
          .needs = "queries that are dealt out of order and stay on their ranks, as in striped, "
                   "and no more of them than keys"},
    Fault{.name = "bf16-accumulator",
          .edit = edit::bf16_accumulator,
          .scenario = Scenario::striped,
          .needs = "two or more ranks whose partial results are merged, and in 16 bits no --alibi, "
                   "--sinks, --dropout or --layer"},
    Fault{.name = "window-edge",
          .edit = edit::window_edge,
          .scenario = Scenario::window,
          .needs = "a --window that hides some keys, or the L of such a --window-size"},
    Fault{.name = "window-right-edge",
          .edit = edit::window_right_edge,
          .scenario = Scenario::window_size,
          .needs = "a --window-size whose R hides some keys, and no causal edge"},
    Fault{.name = "window-swapped",
          .edit = edit::window_swapped,
          .scenario = Scenario::window_size,
          .needs = "a --window-size whose L and R differ, and hide some keys"},
    Fault{.name = "document-leak",
          .edit = edit::document_leak,
          .scenario = Scenario::documents,
          .needs =
              "two or more --documents, the last boundary within a block that the ranks attend to"},
    Fault{.name = "runs-from-sequence",
          .edit = edit::runs_from_sequence,
          .scenario = Scenario::chunks,
          .needs =
              "--chunk or --block-causal, and a document that does not begin at a multiple of it"},
    Fault{.name = "runs-from-shard",
          .edit = edit::runs_from_shard,
          .scenario = Scenario::chunks,
          .needs = "--chunk or --block-causal, and a shard of queries that begins inside a run"},
    Fault{.name = "chunk-as-window",
          .edit = edit::chunk_as_window,
          .scenario = Scenario::chunks,
          .needs = "a --chunk that is shorter than a document, and a query that is not the last of "
                   "its run"},
    Fault{.name = "causal-in-block",
          .edit = edit::causal_in_block,
          .scenario = Scenario::block_causal,
          .needs = "--block-causal, and a query that is not the last of its run"},
    Fault{.name = "other-alignment",
          .edit = edit::other_alignment,
          .scenario = Scenario::query_documents,
          .needs = "more or fewer queries than keys, and a causal mask, a window or runs"},
    Fault{.name = "aligned-to-sequence",
          .edit = edit::aligned_to_sequence,
          .scenario = Scenario::query_documents,
          .needs = "two or more --query-documents with a cached prefix, and a causal mask, a "
                   "window or runs"},
    Fault{.name = "attend-padding",
          .edit = edit::attend_padding,
          .scenario = Scenario::padding,
          .needs = "--mask padding with --lengths that leave padding beside real keys, outside a "
                   "paged cache"},
    Fault{.name = "drop-tail",
          .edit = edit::drop_tail,
          .scenario = Scenario::uneven,
          .needs = "a --seq-len that --ranks does not divide, whose last keys are seen"},
    Fault{.name = "empty-lse-zero",
          .edit = edit::empty_lse_zero,
          .scenario = Scenario::short_decode,
          .needs = "merged partial results, and queries that see nothing of one rank and at most "
                   "4,096 keys"},
    Fault{.name = "heads-to-wrong-rank",
          .edit = edit::heads_to_wrong_rank,
          .scenario = Scenario::dcp,
          .needs = kSplitHeads},
    Fault{
        .name = "gather-axis",
        .edit = edit::gather_axis,
        .scenario = Scenario::dcp,
        .needs =
            "--algorithm dcp, with two or more ranks and heads, and several queries or batch rows"},
    Fault{.name = "unweighted-sum",
          .edit = edit::unweighted_sum,
          .scenario = Scenario::dcp,
          .needs = "--algorithm tree or dcp, and two or more ranks"},
    Fault{.name = "first-heads-lse",
          .edit = edit::first_heads_lse,
          .scenario = Scenario::dcp,
          .needs = kSplitHeads},
    Fault{.name = "gqa-modulo",
          .edit = edit::gqa_modulo,
          .scenario = Scenario::groups,
          .needs = "--kv-heads above 1 and below --heads, without --layer"},
    Fault{.name = "sink-per-rank",
          .edit = edit::sink_per_rank,
          .scenario = Scenario::sinks,
          .needs = "--sinks, and two or more ranks whose partial results are merged"},
    Fault{.name = "local-rotary",
          .edit = edit::local_rotary,
          .scenario = Scenario::rotary,
          .needs = "--layer --rotary, and two or more ranks"},
    Fault{.name = "forget-k-scale",
          .edit = edit::forget_k_scale,
          .scenario = Scenario::fp8,
          .needs = "--kv-dtype fp8"},
    Fault{.name = "forget-v-scale",
          .edit = edit::forget_v_scale,
          .scenario = Scenario::fp8,
          .needs = "--kv-dtype fp8"},
    Fault{.name = "swap-scales",
          .edit = edit::swap_scales,
          .scenario = Scenario::fp8,
          .needs = "--kv-dtype fp8 without --latent"},
    Fault{.name = "first-head-scale",
          .edit = edit::first_head_scale,
          .scenario = Scenario::fp8,
          .needs = "--kv-dtype fp8, and two or more KV heads"},
    Fault{.name = "latent-last-columns",
          .edit = edit::latent_last_columns,
          .scenario = Scenario::latent,
          .needs = kRotaryColumns},
    Fault{.name = "latent-no-rotary",
          .edit = edit::latent_no_rotary,
          .scenario = Scenario::latent,
          .needs = kRotaryColumns},
    Fault{.name = "dkv-not-returned",
          .edit = edit::dkv_not_returned,
          .scenario = Scenario::backward,
          .needs = "--backward without --layer, and two or more ranks"},
    Fault{.name = "block-lse-backward",
          .edit = edit::block_lse_backward,
          .scenario = Scenario::backward,
          .needs = "--backward, and two or more ranks that take the keys a block at a time"},
    Fault{.name = "gradient-times-ranks",
          .edit = edit::gradient_times_ranks,
          .scenario = Scenario::backward,
          .needs = "--backward, and two or more ranks"},
    Fault{.name = "dq-factor",
          .edit = edit::small_factor_on<TensorId::dq>,
          .scenario = Scenario::backward,
          .needs = kGradients},
    Fault{.name = "dk-factor",
          .edit = edit::small_factor_on<TensorId::dk>,
          .scenario = Scenario::backward,
          .needs = kGradients},
    Fault{.name = "dv-factor",
          .edit = edit::small_factor_on<TensorId::dv>,
          .scenario = Scenario::backward,
          .needs = kGradients},
    Fault{.name = "lost-hop",
          .edit = edit::lost_hop,
          .scenario = Scenario::causal_backward,
          .needs =
              "--backward without --layer, and a last rank of two or more that sees the first key"},
};

}  // namespace

std::span<const Fault> faults() { return kFaults; }

const Fault& fault_named(std::string_view name) {
  for (const Fault& fault : kFaults) {
    if (fault.name == name) return fault;
  }
  refuse("there is no fault {}", quote(name));
}

std::optional<std::string> why_fault_unsupported(const Job& job, const Plan& original) {
  if (job.checking.fault.empty()) return {};
  const Fault& fault = fault_named(job.checking.fault);
  for (int rank = 0; rank < original.ranks; ++rank) {
    EditablePlan plan(job.c, original, rank);
    if (fault.edit(plan)) return {};
  }
  return text("{} would not show here; it needs {}", fault.name, fault.needs);
}

}  // namespace ringbench
