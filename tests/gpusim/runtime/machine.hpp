// The simulated machine, as the environment describes it at the first CUDA call.
#pragma once

#include <driver_types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "tests/gpusim/core/grid.hpp"

namespace gpusim {

constexpr int kMaxThreadsPerBlock = 1024;
constexpr int kDefaultSharedBytes = 48 * 1024;
constexpr int kReservedSharedBytes = 1024;  // from sm_90 on, before a kernel's own
constexpr dim3 kMaxBlock = {1024, 1024, 64};
constexpr dim3 kMaxGrid = {0x7fffffff, 65535, 65535};

struct Chip {
  int architecture;  // as in 80
  int multiprocessors;
  int shared_bytes;  // per block, opted in
};

struct Machine {
  Chip chip;
  bool has_driver;
  uint64_t memory_bytes;  // per GPU; with 0, cudaSetDevice fails as it does on a full GPU
  uint64_t seed;
  Defect defect;
  std::vector<int> gpus;  // for each visible device, its number in the machine
};

const Machine& machine();

cudaUUID_t uuid_of(int gpu);

// The variable's value, or `fallback` if it is not set. Anything but a number ends the process.
uint64_t setting(const char* variable, uint64_t fallback);

}  // namespace gpusim
