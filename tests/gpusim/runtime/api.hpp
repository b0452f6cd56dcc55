// What every function of the CUDA runtime's stand-in does around its own work.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>

#include "tests/gpusim/fault.hpp"
#include "tests/gpusim/runtime/machine.hpp"
#include "tests/gpusim/runtime/scheduler.hpp"

namespace gpusim {

// Runs `body` if there is a driver and a device and no work has faulted. A Fault that it throws is
// the call's result, and is reported unless its message is empty. Sets the thread's last error.
cudaError_t api_call(const std::function<void()>& body);

// For results that a correct program can meet, and so need no report.
[[noreturn]] inline void give_up(cudaError_t code) { throw Fault(code, ""); }

// Marks the threads on which host functions run, which must make no CUDA call.
bool& in_host_function();

}  // namespace gpusim
