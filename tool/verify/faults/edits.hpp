// These edits plant the faults that results/verdicts.md describes. Every rank makes the same call,
// and it returns whether that rank now computes something else. An edit looks only at operations
// and ports, so it works for any algorithm.
#pragma once

#include "tool/verify/editable_plan.hpp"

namespace ringbench::edit {

// These change which keys a query sees (masks.cpp).
bool wrong_direction(EditablePlan& plan);
bool local_mask(EditablePlan& plan);
bool mask_leak(EditablePlan& plan);
bool mask_short(EditablePlan& plan);
bool striped_diagonal(EditablePlan& plan);
bool window_edge(EditablePlan& plan);
bool window_right_edge(EditablePlan& plan);
bool window_swapped(EditablePlan& plan);
bool document_leak(EditablePlan& plan);
bool runs_from_sequence(EditablePlan& plan);
bool runs_from_shard(EditablePlan& plan);
bool chunk_as_window(EditablePlan& plan);
bool causal_in_block(EditablePlan& plan);
bool other_alignment(EditablePlan& plan);
bool aligned_to_sequence(EditablePlan& plan);
bool attend_padding(EditablePlan& plan);
bool drop_tail(EditablePlan& plan);
bool local_rotary(EditablePlan& plan);

// These change how blocks add up (merges.cpp).
bool drop_block(EditablePlan& plan);
bool repeat_block(EditablePlan& plan);
bool stale_buffer(EditablePlan& plan);
bool unweighted_merge(EditablePlan& plan);
bool unweighted_sum(EditablePlan& plan);
bool first_heads_lse(EditablePlan& plan);
bool lse_base2(EditablePlan& plan);
bool empty_lse_zero(EditablePlan& plan);
bool bf16_accumulator(EditablePlan& plan);
bool sink_per_rank(EditablePlan& plan);
bool block_lse_backward(EditablePlan& plan);
bool lost_hop(EditablePlan& plan);

// These misread fp8 or latent keys and values (storage.cpp).
bool forget_k_scale(EditablePlan& plan);
bool forget_v_scale(EditablePlan& plan);
bool swap_scales(EditablePlan& plan);
bool first_head_scale(EditablePlan& plan);
bool latent_last_columns(EditablePlan& plan);
bool latent_no_rotary(EditablePlan& plan);

// These change whole tensors on their way in or out (tensors.cpp).
bool zero_output(EditablePlan& plan);
bool permuted_output(EditablePlan& plan);
bool gqa_modulo(EditablePlan& plan);
bool heads_to_wrong_rank(EditablePlan& plan);
bool gather_axis(EditablePlan& plan);
bool dkv_not_returned(EditablePlan& plan);
bool gradient_times_ranks(EditablePlan& plan);
bool stray_row(EditablePlan& plan);

// The last rank's shard of the tensor is 2% too large.
bool small_factor(EditablePlan& plan, TensorId tensor);
template <TensorId Tensor>
bool small_factor_on(EditablePlan& plan) {
  return small_factor(plan, Tensor);
}

}  // namespace ringbench::edit
