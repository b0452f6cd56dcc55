// What `doctor` finds out: whether ring attention on GPUs can run here, and what does work.
#pragma once

#include "tool/cases/machine/platform.hpp"
#include "tool/problem/hardware.hpp"

namespace ringbench {

// The conditions are a GPU, NCCL, enough GPUs and a long enough sequence. If no length is given,
// the last is taken as met.
std::vector<Finding> readiness_conditions(const GpuInventory& gpus,
                                          std::optional<int64_t> max_length);

// Makes a short real transfer each way between every pair of neighbours, until one fails.
std::vector<Finding> try_links(const Platform& platform, int ranks);

// Validates a small case on the platform's device.
Finding try_attention(const Platform& platform, int ranks);

struct Measurements {
  Profile profile;
  Speeds speeds;
};

// Sets `measured` unless a measurement breaks. Whatever is well below its peers, or below what is
// `expected`, has been measured several times.
Finding try_measuring(const Platform& platform, int ranks,
                      const std::optional<ExpectedHardware>& expected,
                      std::optional<Measurements>& measured);

}  // namespace ringbench
