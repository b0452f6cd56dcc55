// Runs one launch: its blocks one at a time, and each block's warps from wait to wait, both
// in a seeded order.
#pragma once

#include <vector_types.h>

#include "tests/gpusim/core/program.hpp"
#include "tests/gpusim/gpusim.hpp"
#include "tests/gpusim/memory/view.hpp"
#include "tests/gpusim/ptx/module.hpp"

namespace gpusim {

// What wgmma does on a broken machine (RINGBENCH_SIM_WGMMA): it gives wrong sums, raises a sticky
// fault, or hangs. With `additions` it is sound, but TMA adds every box twice, which breaks only
// the backward kernel.
enum class Defect { none, wrong, fault, hang, additions };

struct Launch {
  const Entry* entry = nullptr;
  const Program* program = nullptr;
  dim3 grid;
  dim3 block;
  uint32_t shared_bytes = 0;  // static and dynamic
  std::vector<std::byte> parameters;
  uint64_t seed = 0;
  int elected_lane = 0;  // elect.sync takes the first member from this lane on
  Defect defect = Defect::none;
};

constexpr uint64_t volume(dim3 size) { return uint64_t{size.x} * size.y * size.z; }

// x varies fastest.
constexpr dim3 coordinates(uint64_t index, dim3 size) {
  return {static_cast<uint32_t>(index % size.x), static_cast<uint32_t>(index / size.x % size.y),
          static_cast<uint32_t>(index / size.x / size.y)};
}

KernelCounters run_grid(const Launch& launch, MemoryView& memory);

}  // namespace gpusim
