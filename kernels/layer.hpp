// The kernels that make a whole layer of attention. Tokens are dense [batch, rows, 1, width], the
// tensors of one kernel share a dtype, and arithmetic is in fp32.
#pragma once

#include "kernels/tensor.hpp"

namespace ringbench {

// target = gain * source / sqrt(mean(source^2) + epsilon)
struct RmsNorm {
  Tensor target;
  Tensor source;
  Tensor gain;  // [1, 1, 1, width]
  float epsilon = 0.0F;
};

// The gradient of RmsNorm's source, given that of its target.
struct RmsNormBackward {
  Tensor dsource;
  Tensor dtarget;
  Tensor source;
  Tensor gain;
  float epsilon = 0.0F;
};

// target = source * weights^T, or source * weights if `transposed` (which is the gradient).
// All three are dense matrices: a token is a row, whatever its split into heads and dim.
struct Project {
  Tensor target;
  Tensor source;
  Tensor weights;  // [1, outputs, 1, inputs], as in PyTorch's Linear
  bool transposed = false;
};

// Turns each pair (x[i], x[i + dim / 2]) in place by its row's angle, or back if `inverse`.
// The angles come as a table because fp32 cannot hold them at long positions.
struct Rotate {
  Tensor target;                  // [batch, rows, heads, dim], any strides; dim is even
  const float* angles = nullptr;  // [rows, dim / 2, 2]: cosine, sine
  bool inverse = false;
};

}  // namespace ringbench
