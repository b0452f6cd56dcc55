// What one Launch does to a stream and to scratch memory.
#pragma once

#include "kernels/cuda/kernel.hpp"
#include "kernels/cuda/kernels.hpp"

namespace ringbench::cuda {

// The same code sizes a Launch's scratch and runs it, so the two cannot disagree: a rehearsal hands
// out addresses and does nothing else. After a failure a queue does nothing more either.
class Queue {
 public:
  enum class Mode { rehearse, run };

  Queue(const Context& context, Mode mode) : context_(context), mode_(mode) {}

  const Context& context() const { return context_; }
  int64_t scratch_bytes() const { return reserved_; }
  cudaError_t status() const { return status_; }
  bool active() const { return mode_ == Mode::run && status_ == cudaSuccess; }

  // Scratch memory of any content, aligned to 256.
  template <class Element>
  Element* reserve(int64_t count) {
    return static_cast<Element*>(reserve_bytes(count * sizeof(Element)));
  }

  // A scratch tensor whose rows lie a multiple of `pitch` elements apart.
  Tensor reserve(DType dtype, const Shape& shape, int64_t pitch);
  State reserve_state(const Shape& shape);

  void zero(void* memory, int64_t bytes);
  void fail(cudaError_t error);

  template <class Arguments>
  void launch(const Kernel<Arguments>& kernel, int64_t blocks, const Arguments& arguments) {
    launch_any(kernel, blocks, const_cast<Arguments*>(&arguments));  // only read
  }

  // Launches a kernel whose blocks draw their work from a counter: `blocks` of them now, and if it
  // can, `late_blocks` more when the context's transfer stream has finished its work.
  template <class Arguments>
  void launch_in_two(const Kernel<Arguments>& kernel, int64_t blocks, int64_t late_blocks,
                     const Arguments& arguments) {
    launch_any(kernel, blocks, const_cast<Arguments*>(&arguments),
               takes_late_blocks_ ? late_blocks : 0);
  }

  // To be called before launch_in_two if another kernel will follow it. That one would have to wait
  // for the late blocks, and so for the transfers.
  void forgo_late_blocks() { takes_late_blocks_ = false; }

 private:
  void* reserve_bytes(int64_t bytes);
  void launch_any(const AnyKernel& kernel, int64_t blocks, void* arguments,
                  int64_t late_blocks = 0);

  const Context& context_;
  Mode mode_;
  int64_t reserved_ = 0;
  bool takes_late_blocks_ = context_.transfer_stream != nullptr;
  cudaError_t status_ = cudaSuccess;
};

// Whether every row is a whole number of aligned runs of `elements` elements.
bool is_aligned(const Tensor& tensor, int64_t elements);

}  // namespace ringbench::cuda
