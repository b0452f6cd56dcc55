// A strided view of [batch, rows, heads, dim] in the memory of the device that a kernel runs on.
#pragma once

#include "dtype.hpp"

namespace ringbench {

struct Shape {
  int64_t batch = 0;
  int64_t rows = 0;
  int64_t heads = 0;
  int64_t dim = 0;

  RINGBENCH_HOST_DEVICE constexpr int64_t elements() const { return batch * rows * heads * dim; }
};

// In elements. `dim` is always contiguous.
struct Strides {
  int64_t batch = 0;
  int64_t row = 0;
  int64_t head = 0;

  RINGBENCH_HOST_DEVICE constexpr int64_t offset(int64_t b, int64_t r, int64_t h) const {
    return b * batch + r * row + h * head;
  }
};

RINGBENCH_HOST_DEVICE constexpr Strides dense_strides(const Shape& shape) {
  return {shape.rows * shape.heads * shape.dim, shape.heads * shape.dim, shape.dim};
}

// Nothing is promised about alignment beyond the element's own. A null `data` means "absent".
struct Tensor {
  void* data = nullptr;
  DType dtype = DType::fp32;
  Shape shape;
  Strides strides;

  RINGBENCH_HOST_DEVICE void* row(int64_t b, int64_t r, int64_t h) const {
    return static_cast<char*>(data) + strides.offset(b, r, h) * size_of(dtype);
  }
};

}  // namespace ringbench
