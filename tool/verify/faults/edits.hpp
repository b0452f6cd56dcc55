// The edits that plant each fault. Every rank makes the same call, which returns whether that rank
// now computes something else. They speak of operations and ports, never of an algorithm.
#pragma once

#include "tool/verify/editable_plan.hpp"

namespace ringbench::edit {

// fault_masks.cpp: who sees whom.
bool wrong_direction(EditablePlan& s);
bool local_mask(EditablePlan& s);
bool mask_leak(EditablePlan& s);
bool mask_short(EditablePlan& s);
bool striped_diagonal(EditablePlan& s);
bool window_edge(EditablePlan& s);
bool document_leak(EditablePlan& s);
bool attend_padding(EditablePlan& s);
bool drop_tail(EditablePlan& s);
bool local_rotary(EditablePlan& s);

// fault_merges.cpp: how blocks add up.
bool drop_block(EditablePlan& s);
bool repeat_block(EditablePlan& s);
bool stale_buffer(EditablePlan& s);
bool unweighted_merge(EditablePlan& s);
bool lse_base2(EditablePlan& s);
bool empty_lse_zero(EditablePlan& s);
bool bf16_accumulator(EditablePlan& s);
bool sink_per_rank(EditablePlan& s);
bool block_lse_backward(EditablePlan& s);

// fault_tensors.cpp: what happens to whole tensors on their way in or out.
bool zero_output(EditablePlan& s);
bool permuted_output(EditablePlan& s);
bool gqa_modulo(EditablePlan& s);
bool dkv_not_returned(EditablePlan& s);
bool gradient_times_ranks(EditablePlan& s);

}  // namespace ringbench::edit
