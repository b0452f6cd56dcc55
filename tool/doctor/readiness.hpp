// What `doctor` finds out: whether ring attention on GPUs can run here, and what does work.
#pragma once

#include "tool/cases/machine/platform.hpp"

namespace ringbench {

// The conditions are a GPU, NCCL, enough GPUs and a long enough sequence. If no length is given,
// the last is taken as met.
std::vector<Finding> readiness_conditions(const GpuInventory& gpus,
                                          std::optional<int64_t> max_length);

// Makes a short real transfer each way between every pair of neighbours, until one fails.
std::vector<Finding> try_links(const Platform& platform, int ranks);

// Validates a small case on the platform's device.
Finding try_attention(const Platform& platform, int ranks);

// Sets `profile` unless a measurement breaks.
Finding try_measuring(const Platform& platform, int ranks, std::optional<Profile>& profile);

}  // namespace ringbench
