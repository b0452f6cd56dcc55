// These types hold results that were read back from files, for `report`, `compare` and `advise`.
#pragma once

#include "tool/problem/report.hpp"

namespace ringbench {

struct ResultFile {
  std::string name;  // The file's path, as it was typed.
  Report report;
};

// A result and the file that holds it. The file must outlive this.
struct SavedResult {
  const ResultFile* source = nullptr;
  const Result* result = nullptr;

  const Case& c() const { return result->job.c; }
  const Context& context() const { return source->report.context; }
};

// Gives every result, file by file.
std::vector<SavedResult> saved_results(const std::vector<ResultFile>& sources);

// "AMD EPYC, 64 cores" or "8 x NVIDIA H100; AMD EPYC, 64 cores". Machines of one kind have the same
// name.
std::string machine_name(const Context& context);

// Whether an entry of a context's libraries concerns only ringbench's own kernels and transports,
// which a user's function does not use.
bool is_only_for_algorithms(std::string_view library);

// The kernel's name, or "A with B backward" if the two passes have different kernels.
std::string kernels_of_passes(const Placement& placement);

// "cpu, avx2, 1 thread a rank" or "cuda, mma"
std::string kernel_name(const Placement& placement);

}  // namespace ringbench
