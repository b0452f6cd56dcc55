// The program's kernels. Registering one costs a map entry: its interface is read when it is first
// named, and its body is decoded when it is first launched.
#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "tests/gpusim/core/grid.hpp"

namespace gpusim {

class Kernel {
 public:
  Kernel(const void* fat_binary, const char* name) : fat_binary_(fat_binary), name_(name) {}

  const Entry& entry();
  const Program& program();

  // The most dynamic shared memory that a launch on the current device may ask for.
  int dynamic_shared_limit();
  void set_dynamic_shared_limit(int bytes);

 private:
  const void* fat_binary_;
  const char* name_;
  std::recursive_mutex mutex_;
  std::optional<Entry> entry_;
  std::optional<Program> program_;
  std::map<int, int> opted_in_;  // by device
};

void register_kernel(const void* host_function, const void* fat_binary, const char* name);

// Throws a Fault if there is no such kernel, or the chip cannot run it.
Kernel& find_kernel(const void* host_function);

// Keeps them for counters(), if a test has asked for that.
void record_counters(KernelCounters launch);

}  // namespace gpusim
