// A thread's place in its block, and reductions over neighbouring lanes.
#pragma once

#include "kernels/attention.hpp"
#include "kernels/cuda/ptx.cuh"

namespace ringbench::cuda {

constexpr unsigned kAllLanes = 0xffffffffU;

RINGBENCH_DEVICE int lane_index() { return threadIdx.x % 32; }
RINGBENCH_DEVICE int warp_index() { return threadIdx.x / 32; }

// Every aligned run of `lanes` lanes, a power of two, gets its own result. The whole warp calls.
RINGBENCH_DEVICE float sum_over(int lanes, float value) {
  for (int step = 1; step < lanes; step *= 2) value += __shfl_xor_sync(kAllLanes, value, step);
  return value;
}

RINGBENCH_DEVICE float max_over(int lanes, float value) {
  for (int step = 1; step < lanes; step *= 2) {
    value = fmaxf(value, __shfl_xor_sync(kAllLanes, value, step));
  }
  return value;
}

// See Context::progress.
RINGBENCH_DEVICE void report_progress(volatile uint32_t* progress) {
  if (progress != nullptr && threadIdx.x == 0) *progress = blockIdx.x + 1;
}

RINGBENCH_DEVICE bool is_empty(Interval interval) { return interval.first >= interval.last; }

// Calls use(dtype) with a constant that is not fp8. Only keys and values are ever fp8, and this
// spares the kernels for other tensors all code for it.
template <class Use>
RINGBENCH_DEVICE auto without_fp8(DType dtype, Use use) {
  switch (dtype) {
    case DType::fp32:
      return use(DType::fp32);
    case DType::bf16:
      return use(DType::bf16);
    case DType::fp16:
    case DType::fp8:
      break;
  }
  return use(DType::fp16);
}

// Tensor::row, likewise for any dtype but fp8 unless kMayBeFp8.
template <bool kMayBeFp8 = false>
RINGBENCH_DEVICE void* row_address(const Tensor& tensor, int64_t b, int64_t r, int64_t h) {
  if (kMayBeFp8) return tensor.row(b, r, h);
  const int64_t bytes = without_fp8(tensor.dtype, [](DType dtype) { return size_of(dtype); });
  return static_cast<char*>(tensor.data) + tensor.strides.offset(b, r, h) * bytes;
}

// A row of a tensor. One that is not `real` reads as zeros and is never written.
struct Row {
  int batch;
  int row;
  int head;
  bool real;

  template <class Element>
  RINGBENCH_DEVICE Element* in(const Tensor& tensor) const {
    return static_cast<Element*>(tensor.data) + tensor.strides.offset(batch, row, head);
  }

  RINGBENCH_DEVICE void* in(const Tensor& tensor) const {
    return row_address(tensor, batch, row, head);
  }

  // Its index in a dense [batch, heads, rows], as the LSE is.
  RINGBENCH_DEVICE int64_t statistic(const Shape& shape) const {
    return (batch * shape.heads + head) * shape.rows + row;
  }

  // Its index in a dense [batch, rows], as intervals and positions are.
  RINGBENCH_DEVICE int64_t token(const Shape& shape) const { return batch * shape.rows + row; }
};

// Rows are numbered as a dense tensor holds them. Beyond the end, the last row stands in.
RINGBENCH_DEVICE Row row_at(int64_t index, const Shape& shape) {
  const int64_t count = shape.batch * shape.rows * shape.heads;
  const uint64_t row = index < count ? index : count - 1;
  const uint64_t token = row / shape.heads;
  const uint64_t batch = token / shape.rows;
  return {static_cast<int>(batch), static_cast<int>(token - batch * shape.rows),
          static_cast<int>(row - token * shape.heads), index < count};
}

}  // namespace ringbench::cuda
