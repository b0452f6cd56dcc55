// This machine's processors and memory, as far as this process may use them.
#pragma once

#include <sched.h>

#include <string>
#include <vector>

namespace ringbench {

struct Host {
  std::string cpu;
  std::vector<int> cpus;  // one for each physical core, then their other hardware threads
  int cores = 1;          // physical, and within a container's quota
  double free_memory_bytes = 0;
};

// Also gives the process back the CPUs that OMP_PROC_BIND took from it before main.
Host survey_host();

cpu_set_t cpu_set_of(const std::vector<int>& cpus);

}  // namespace ringbench
