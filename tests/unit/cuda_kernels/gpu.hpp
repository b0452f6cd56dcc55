// Runs a trial's launch on the current CUDA device, simulated or real.
#pragma once

#include "kernels/cuda/kernels.hpp"
#include "tests/support/trial.hpp"

namespace ringbench::cuda {

// The device's own, with the kernels loaded. This and the runner throw if a CUDA call fails.
const Context& device_context();

// Claiming fewer multiprocessors or less shared memory than there is selects other splits and
// tiles.
test::Runner runner(const Context& context = device_context());

}  // namespace ringbench::cuda
