// This builds the RingAttention layer as steps around an attention plan.
//
// Its ports are the tokens `x`, the weights `norm_gain`, `w_qkv` and `w_out`, and `out`; with a
// backward pass also `dout` and `dx`.
#pragma once

#include "tool/plan/plan.hpp"

namespace ringbench {

Plan within_layer(const Case& c, Plan attention);

// [rows, head_dim / 2, 2]: cosine and sine, worked out in fp64.
std::vector<float> rotary_angles(const Shard& positions, int64_t head_dim);

}  // namespace ringbench
