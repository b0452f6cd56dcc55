// The steps of an attention layer on either side of the attention itself, a token at a time.
// Arithmetic is in fp64; each activation is then rounded as the layer's dtype would store it.
#pragma once

#include "reference/attention.hpp"

namespace ringbench::reference {

struct Layer {
  int64_t heads = 1, kv_heads = 1, head_dim = 0;
  double epsilon = 0;
  double rotary_base = 0;     // 0 is off
  Vector gain;                // [dim]
  std::vector<Vector> w_qkv;  // a row for each element of all q heads, then k heads, then v heads
  std::vector<Vector> w_out;  // [dim, heads * value dim]
  std::function<double(double)> store;
};

// Elements [first, last) of a token's q, k and v side by side: whole heads.
Vector project_token(const Layer& layer, const Vector& x, int64_t position, int64_t first,
                     int64_t last);

// The layer's output, from the attention's output for each head.
Sum project_output(const Layer& layer, std::span<const Sum> heads);

// The gradient of the attention's output, heads side by side, from that of the layer's.
Vector project_output_backward(const Layer& layer, const Vector& dy);

// The token's gradient, from dq of each head, then dk and then dv of each KV head.
Sum project_token_backward(const Layer& layer, const Vector& x, int64_t position,
                           std::span<const Sum> heads);

}  // namespace ringbench::reference
