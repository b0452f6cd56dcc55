// The CUDA kernels' front door. It compiles with the host compiler too.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/cuda/wgmma_use.hpp"
#include "kernels/launch.hpp"

namespace ringbench::cuda {

struct Context {
  cudaStream_t stream = nullptr;
  int multiprocessors = 0;
  int shared_bytes = 0;     // per block, opted in
  void* scratch = nullptr;  // scratch_bytes of any content, aligned to 256
  // If set, a word of mapped host memory. Blocks of the long kernels store to it a number that
  // differs from block to block, so the host sees it change while a kernel works.
  volatile uint32_t* progress = nullptr;
  WgmmaUse wgmma = WgmmaUse::never;
  int spare_multiprocessors = 0;  // that the wgmma kernels leave to transfers
  // If set, the stream of those transfers, and an event to order it with. A wgmma kernel then puts
  // more blocks behind them, which take over the spare multiprocessors. The caller must make
  // `stream` wait for this one before it gives `stream` anything else.
  cudaStream_t transfer_stream = nullptr;
  cudaEvent_t ordering = nullptr;
};

// Loads every kernel on the current device and opts it in to its shared memory. Loading lazily
// could deadlock against a transfer that is waiting for a peer.
cudaError_t load_kernels(const Context& context);

// Whether an Attend, or an AttendBackward, on this block runs a wgmma kernel. They make no CUDA
// call and follow no pointer.
bool uses_wgmma(const Block& block, const Context& context);
bool uses_wgmma_backward(const Block& block, const Context& context);

// Depends on shapes, strides, dtypes, which pointers are set and how they are aligned, never on
// what they point to. Makes no CUDA call.
int64_t scratch_bytes(const Launch& launch, const Context& context);

// Enqueues the work on the context's stream. Attention takes bf16 and fp16. Project is cuBLAS's
// job and gives cudaErrorNotSupported.
cudaError_t run(const Launch& launch, const Context& context);

}  // namespace ringbench::cuda
