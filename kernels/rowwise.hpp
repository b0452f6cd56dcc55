// The kernels around attention that make one pass over rows. Tensors of one kernel have the same
// shape unless a comment says otherwise, any strides, and any dtype unless one is named.
#pragma once

#include "kernels/state.hpp"

namespace ringbench {

// target[b, r, h, d] = random_element(row_key(key, b, positions[r], h), d, deviation), rounded.
struct Generate {
  Tensor target;
  const int32_t* positions = nullptr;  // [rows]
  const int32_t* real_rows = nullptr;  // [batch]; the rows after them are padding, and get NaN
  uint64_t key = 0;
  float deviation = 1.0F;
};

// target = source + addend, summed in fp32 and rounded once. `target` may be either operand.
struct Copy {
  Tensor target;
  Tensor source;
  Tensor addend;  // may be absent
};

// Copies whole tokens bit for bit. A token is numbered batch row * rows + row within its own
// tensor, so the two may differ in batch and rows (a paged cache is such a tensor).
struct MoveTokens {
  struct Move {
    int64_t to;
    int64_t from;
  };
  Tensor target;
  Tensor source;
  const Move* moves = nullptr;
  int64_t count = 0;
};

// The largest of several partial results' LSEs, for each query and head.
struct MaxLse {
  float* max_lse = nullptr;     // [batch, heads, queries]
  const float* lses = nullptr;  // [partials, batch, heads, queries]
  Shape shape;                  // Its dim counts the partials.
};

// Makes a partial result summable: sums[..., :dim] = weight * out and sums[..., dim] = weight,
// where weight = relative_weight(lse, max_lse).
struct Weigh {
  Tensor sums;                     // fp32 [batch, queries, heads, value dim + 1]
  State partial;                   // fp32
  const float* max_lse = nullptr;  // [batch, heads, queries]
};

// Turns what Weigh made, summed over the partials, back into a state.
struct Normalize {
  State result;
  Tensor sums;
  const float* max_lse = nullptr;
};

// dots[b, h, r] = left[b, r, h, :] . right[b, r, h, :]
struct RowDots {
  float* dots = nullptr;
  Tensor left;
  Tensor right;
};

}  // namespace ringbench
