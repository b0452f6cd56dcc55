// Runs a trial's launch on the current CUDA device, simulated or real.
#pragma once

#include <optional>

#include "kernels/cuda/kernels.hpp"
#include "tests/support/trial.hpp"

namespace ringbench::cuda {

// The device's own, with the kernels loaded. This and the runner throw if a CUDA call fails.
const Context& device_context();

// The same, but with the wgmma kernel wherever it is able; nothing unless the chip is sm_90.
std::optional<Context> wgmma_context();

// Claiming fewer multiprocessors or less shared memory than there is selects other splits and
// tiles.
test::Runner runner(const Context& context = device_context());

}  // namespace ringbench::cuda
