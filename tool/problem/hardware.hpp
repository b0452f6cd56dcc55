// A hardware profile: what `doctor` measured or others published, and what software it describes.
#pragma once

#include "tool/problem/report.hpp"

namespace ringbench {

struct Hardware {
  Profile profile;  // its links are those within a node of profile.ranks GPUs
  std::optional<Network> network;
  // Ringbench's kernels merge in their epilogue. A framework calls a library's kernel, and merges
  // in passes of its own.
  bool framework_stack = false;
  std::vector<std::string> device_names;  // parts of the names that drivers report
  std::string assumed;                    // what in it no measurement supports
};

}  // namespace ringbench
