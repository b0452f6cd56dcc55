// The forward kernels for sm_90a, and what they are launched with.
#pragma once

#include <cuda.h>

#include "kernels/cuda/variants.hpp"

namespace ringbench::cuda {

// One TMA copy moves this many rows and columns of a head.
constexpr int kBoxRows = 128;
constexpr int kBoxColumns = 64;

struct HopperArguments {
  CUtensorMap q;  // each from the innermost: dim, rows, heads, batch
  CUtensorMap k;
  CUtensorMap v;
  ForwardArguments forward;
  uint32_t* tasks_taken;  // starts at 0
};

extern const Variant<HopperArguments> kHopperForward64, kHopperForward128;

}  // namespace ringbench::cuda
