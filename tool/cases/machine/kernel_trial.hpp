// Validates a GPU kernel on this machine before `--kernel auto` relies on it.
#pragma once

#include "tool/device/gpus.hpp"

namespace ringbench {

struct KernelTrial {
  enum class Outcome { passed, failed, out_of_memory };

  std::string_view kernel;
  Outcome outcome = Outcome::passed;
  std::string cause;  // It is empty if the kernel passed.
};

// Runs small cases in a child process, so that a hang or a fault spoils nothing else. `row` is the
// kernel's place in kGpuKernels.
KernelTrial try_kernel(size_t row, const Gpu& gpu, double timeout_seconds);

// The outcome as a run's context records it, such as "passed".
std::string outcome_text(const KernelTrial& trial);

// What the user is told of a trial that did not pass.
std::string trial_warning(const KernelTrial& trial);

}  // namespace ringbench
