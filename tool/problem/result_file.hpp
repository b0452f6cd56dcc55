// Results that were read back from files.
#pragma once

#include "tool/problem/report.hpp"

namespace ringbench {

struct ResultFile {
  std::string name;  // the file's, as it was typed
  Report report;
};

// A result and where it came from.
struct SavedResult {
  const ResultFile* source = nullptr;
  const Result* result = nullptr;

  const Case& c() const { return result->job.c; }
  const Context& context() const { return source->report.context; }
};

std::vector<SavedResult> saved_results(const std::vector<ResultFile>& sources);

// "AMD EPYC, 64 cores" or "8 x NVIDIA H100; AMD EPYC, 64 cores". Equal for machines of one kind.
std::string machine_name(const Context& context);

// The kernel's name, or "A with B backward" if the two passes have different kernels.
std::string kernels_of_passes(const Placement& placement);

// "cpu, avx2, 1 thread a rank" or "cuda, mma"
std::string kernel_name(const Placement& placement);

}  // namespace ringbench
