// This machine's processors and memory, as far as this process may use them.
#pragma once

#include <sched.h>

#include <string>
#include <vector>

namespace ringbench {

struct Host {
  std::string cpu;
  // One CPU of each physical core comes first, and then their other hardware threads.
  std::vector<int> cpus;
  int cores = 1;  // Physical cores, and no more than a container's quota.
  double free_memory_bytes = 0;
};

// This also gives the process back the CPUs that OMP_PROC_BIND took from it before main.
Host describe_host();

cpu_set_t cpu_set_of(const std::vector<int>& cpus);

}  // namespace ringbench
