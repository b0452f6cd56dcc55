#include "kernels/cuda/queue.hpp"

#include <limits>

namespace ringbench::cuda {

constexpr int64_t kScratchAlignment = 256;

Tensor Queue::reserve(DType dtype, const Shape& shape, int64_t pitch) {
  const Shape padded{shape.batch, shape.rows, shape.heads, round_up(shape.dim, pitch)};
  return {reserve_bytes(padded.elements() * size_of(dtype)), dtype, shape, dense_strides(padded)};
}

State Queue::reserve_state(const Shape& shape) {
  return {reserve(DType::fp32, shape, 2), reserve<float>(shape.batch * shape.heads * shape.rows)};
}

void Queue::zero(void* memory, int64_t bytes) {
  if (active()) status_ = cudaMemsetAsync(memory, 0, bytes, context_.stream);
}

void Queue::fail(cudaError_t error) {
  if (status_ == cudaSuccess) status_ = error;
}

void* Queue::reserve_bytes(int64_t bytes) {
  // A rehearsal's addresses are aligned as real ones are, and not null, which would mean "absent".
  const auto base =
      mode_ == Mode::run ? reinterpret_cast<int64_t>(context_.scratch) : kScratchAlignment;
  const int64_t address = base + reserved_;
  reserved_ += round_up(bytes, kScratchAlignment);
  return reinterpret_cast<void*>(address);
}

void Queue::launch_any(const AnyKernel& kernel, int64_t blocks, void* arguments,
                       int64_t late_blocks) {
  if (blocks > std::numeric_limits<int32_t>::max()) fail(cudaErrorInvalidConfiguration);
  const auto launch_on = [&](cudaStream_t stream, int64_t count) {
    if (!active() || count == 0) return;
    status_ = cudaLaunchKernel(kernel.entry, dim3(count), dim3(kernel.threads), &arguments,
                               kernel.shared_bytes, stream);
  };
  if (late_blocks > 0) {
    // The late blocks wait for all that the first ones do, but not for the first ones themselves.
    if (active()) status_ = cudaEventRecord(context_.ordering, context_.stream);
    if (active()) status_ = cudaStreamWaitEvent(context_.transfer_stream, context_.ordering, 0);
  }
  launch_on(context_.stream, blocks);
  launch_on(context_.transfer_stream, late_blocks);
}

bool is_aligned(const Tensor& tensor, int64_t elements) {
  const Strides& strides = tensor.strides;
  const int64_t start = reinterpret_cast<int64_t>(tensor.data) / size_of(tensor.dtype);
  return (start | strides.batch | strides.row | strides.head | tensor.shape.dim) % elements == 0;
}

}  // namespace ringbench::cuda
