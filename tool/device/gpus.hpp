// The GPUs that this process can see.
#pragma once

#include "kernels/attention.hpp"
#include "kernels/cuda/wgmma_use.hpp"
#include "tool/problem/report.hpp"

namespace ringbench {

struct GpuSurvey {
  std::vector<Gpu> usable;
  std::string problem;                // why there is none
  std::vector<std::string> unusable;  // a sentence for each GPU that is too old
  std::map<std::string, std::string> versions;
};

// Initialises CUDA, so the coordinator leaves this to a child.
GpuSurvey survey_gpus();

// Whether this build has the CUDA path.
bool built_with_cuda();

// Whether a wgmma kernel would take the block, in each pass. They do not initialise CUDA.
bool uses_wgmma(const Block& block, cuda::WgmmaUse use, const Gpu& gpu);
bool uses_wgmma_backward(const Block& block, cuda::WgmmaUse use);

}  // namespace ringbench
