// The table of the GPU's attention kernels, as --kernel and the results name them. The CPU has a
// kernel for each instruction set, and kernels/cpu/kernels.hpp lists those.
#pragma once

#include <array>
#include <climits>
#include <string_view>

#include "kernels/attention.hpp"
#include "kernels/cuda/wgmma_use.hpp"

namespace ringbench {

// Larger head dims have no backward pass on a GPU, and only one forward kernel.
inline constexpr int64_t kLargestOrdinaryDim = 256;

struct GpuKernel {
  std::string_view name;

  // The chips that it runs on, as compute capabilities (90 is sm_90) and as words for a message.
  int oldest_chip;
  int newest_chip;
  std::string_view chips;

  // The largest head dim and value dim that it takes in each pass, or 0 if it lacks that pass.
  int64_t largest_forward_dim;
  int64_t largest_backward_dim;
  bool takes_fp8;  // K and V

  // Whether `--kernel auto` must first see it validate a few small cases on this machine.
  bool needs_trial;

  // What a CUDA device is told if --kernel names this kernel, and if `auto` comes to it.
  cuda::WgmmaUse mode_if_named;
  cuda::WgmmaUse mode_if_auto;
};

// The fastest comes first.
inline constexpr std::array kGpuKernels = {
    GpuKernel{.name = "wgmma",
              .oldest_chip = 90,
              .newest_chip = 90,
              .chips = "sm_90 (H100, H200)",
              .largest_forward_dim = 128,
              .largest_backward_dim = 128,
              .takes_fp8 = false,
              .needs_trial = true,
              .mode_if_named = cuda::WgmmaUse::always,
              .mode_if_auto = cuda::WgmmaUse::when_best},
    GpuKernel{
        .name = "mma",
        .oldest_chip = 80,
        .newest_chip = INT_MAX,
        .chips = "sm_80 (A100), sm_86 (A10, RTX 30), sm_89 (L40S, RTX 40), sm_90 (H100) or later",
        .largest_forward_dim = kMaxHeadDim,
        .largest_backward_dim = kLargestOrdinaryDim,
        .takes_fp8 = true,
        .needs_trial = false,
        .mode_if_named = cuda::WgmmaUse::never,
        .mode_if_auto = cuda::WgmmaUse::never},
};

// The last kernel runs on every usable GPU, and computes every block that the others do not take.
inline constexpr const GpuKernel& kGeneralGpuKernel = kGpuKernels.back();

// The kernel that a run uses wherever it can. This is plain data, because it is sent to workers.
struct PreferredKernel {
  size_t row = kGpuKernels.size() - 1;
  bool named = false;  // --kernel names it.

  const GpuKernel& kernel() const { return kGpuKernels.at(row); }
  cuda::WgmmaUse mode() const { return named ? kernel().mode_if_named : kernel().mode_if_auto; }
};

}  // namespace ringbench
