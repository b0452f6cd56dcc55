// The GPUs that this process can see, and which kernel would compute a block on one of them.
#pragma once

#include "tool/problem/gpu_kernels.hpp"
#include "tool/problem/report.hpp"

namespace ringbench {

struct GpuInventory {
  std::vector<Gpu> usable;
  std::string problem;                          // Why no GPU is usable, if none is.
  std::vector<std::string> unusable;            // One sentence for each GPU that is too old.
  std::map<std::string, std::string> versions;  // The versions of CUDA and NCCL, by name.
  std::string nccl_path;
  std::string nccl_problem;  // It is empty if NCCL loads.
};

// Fills in all but what concerns NCCL. It initialises CUDA, so the coordinator leaves it to a
// worker.
GpuInventory list_gpus();

bool built_with_cuda();

// Whether the preferred kernel computes the block, in the forward and in the backward pass. If it
// does not, the general kernel does. Neither call initialises CUDA.
bool takes_forward_block(const PreferredKernel& preferred, const Block& block, const Gpu& gpu);
bool takes_backward_block(const PreferredKernel& preferred, const Block& block);

}  // namespace ringbench
