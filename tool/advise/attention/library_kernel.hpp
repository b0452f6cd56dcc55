// This finds the kernel that a layer would really run on a profile's chip, since no one kernel
// takes every shape. The rules for serving are those of vLLM 0.36. Those for training are from
// FlashAttention's and TransformerEngine's checks of their arguments.
#pragma once

#include "tool/problem/advice/choices.hpp"
#include "tool/problem/hardware.hpp"

namespace ringbench {

// This is what the choice of a kernel and its speed depend on, beside the case.
struct KernelUse {
  bool serves = false;  // A serving engine runs it, on a paged cache.
  DType cache = DType::bf16;
  bool latent = false;  // In decode, all the heads read one vector, which is both key and value.
  bool sparse = false;  // An indexer picks each query's keys.
  bool sinks = false;
  bool softcap = false;
  // Other work runs between its calls, so its keys do not stay in L2, and the load is sustained.
  bool within_model = false;
};

// This says how a kernel's rate is known.
enum class RateBasis {
  profile,         // The profile gives it for this kernel and head dim.
  other_head_dim,  // It is taken from the nearest head dim that the profile has.
  other_kernel,    // It is taken to be that of the profile's kernel.
  slow_kernel,     // It is taken to be kSlowKernelSpeed times that.
  roofline,        // The kernel is taken to reach the chip's memory bandwidth or attention rate.
};

// The kernels that take any shape are far slower than those tuned for a chip. This is an
// assumption.
constexpr double kSlowKernelSpeed = 0.25;

struct LibraryKernel {
  std::string_view name;  // It is empty if the chip has no kernel for the layer.
  RateBasis basis = RateBasis::profile;
  bool paged = false;  // Its time follows the profile's fit to a serving engine.
  // The kernel pads the case's dims to these.
  int64_t head_dim = 0;
  int64_t value_dim = 0;
};

// The name may refer to the hardware.
LibraryKernel library_kernel(const Hardware& hardware, const Case& c, const KernelUse& use);

// Returns the profile's fit to decode from a cache of this format, or else from one of 16 bits, or
// else null.
const DecodeFit* decode_fit(const Hardware& hardware, DType cache);

// Returns the first of the ascending `fits` that can hold the head dim, or else the last.
template <class Fit>
const Fit& fit_for_head_dim(const std::vector<Fit>& fits, int64_t head_dim) {
  for (const Fit& fit : fits) {
    if (fit.head_dim >= head_dim) return fit;
  }
  return fits.back();
}

}  // namespace ringbench
