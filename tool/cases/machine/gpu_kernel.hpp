// Whether the wgmma kernels work on this machine, and which cases reach them.
#pragma once

#include "tool/device/gpus.hpp"

namespace ringbench {

constexpr const char* kMmaKernel = "mma";
constexpr const char* kWgmmaKernel = "wgmma";

// Validates small cases in a child process, so that a hang or a fault spoils nothing else. Returns
// what went wrong, if anything did. Throws OutOfMemory if there was no room to try.
std::optional<std::string> try_wgmma(const Gpu& gpu, double timeout_seconds);

// Whether any launch of any rank runs the wgmma kernel of that pass.
bool reaches_wgmma(const Case& c, cuda::WgmmaUse use, const Gpu& gpu);
bool reaches_wgmma_backward(const Case& c, cuda::WgmmaUse use);

}  // namespace ringbench
