#include "kernels/cuda/kernels.hpp"

#include "kernels/cuda/enqueue.hpp"

namespace ringbench::cuda {
namespace {

void enqueue(Queue& queue, const Project& /*project*/) { queue.fail(cudaErrorNotSupported); }

Queue enqueued(const Launch& launch, const Context& context, Queue::Mode mode) {
  Queue queue(context, mode);
  std::visit([&](const auto& work) { enqueue(queue, work); }, launch);
  return queue;
}

}  // namespace

cudaError_t load_kernels(const Context& context) {
  for (const AnyKernel* kernel = AnyKernel::first; kernel != nullptr; kernel = kernel->next) {
    if (kernel->shared_bytes > context.shared_bytes) continue;  // never chosen on this chip
    if (kernel->chips == Chips::hopper && context.wgmma == WgmmaUse::never) continue;
    cudaFuncAttributes attributes;
    cudaError_t status = cudaFuncGetAttributes(&attributes, kernel->entry);  // loads it
    if (status == cudaSuccess && kernel->shared_bytes > 0) {
      status = cudaFuncSetAttribute(kernel->entry, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    kernel->shared_bytes);
    }
    if (status != cudaSuccess) return status;
  }
  return cudaSuccess;
}

int64_t scratch_bytes(const Launch& launch, const Context& context) {
  return enqueued(launch, context, Queue::Mode::rehearse).scratch_bytes();
}

cudaError_t run(const Launch& launch, const Context& context) {
  return enqueued(launch, context, Queue::Mode::run).status();
}

}  // namespace ringbench::cuda
