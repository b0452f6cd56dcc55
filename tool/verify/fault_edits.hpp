// The edits that plant each fault. Every rank makes the same call, which returns whether that rank
// now computes something else. They speak of operations and ports, never of an algorithm.
#pragma once

#include "tool/verify/script.hpp"

namespace ringbench::edit {

// fault_masks.cpp: who sees whom.
bool wrong_direction(Script& s);
bool local_mask(Script& s);
bool mask_leak(Script& s);
bool mask_short(Script& s);
bool striped_diagonal(Script& s);
bool window_edge(Script& s);
bool document_leak(Script& s);
bool attend_padding(Script& s);
bool drop_tail(Script& s);
bool local_rotary(Script& s);

// fault_merges.cpp: how blocks add up.
bool drop_block(Script& s);
bool repeat_block(Script& s);
bool stale_buffer(Script& s);
bool unweighted_merge(Script& s);
bool lse_base2(Script& s);
bool empty_lse_zero(Script& s);
bool bf16_accumulator(Script& s);
bool sink_per_rank(Script& s);
bool block_lse_backward(Script& s);

// fault_tensors.cpp: what happens to whole tensors on their way in or out.
bool zero_output(Script& s);
bool permuted_output(Script& s);
bool gqa_modulo(Script& s);
bool dkv_not_returned(Script& s);
bool gradient_times_ranks(Script& s);

}  // namespace ringbench::edit
