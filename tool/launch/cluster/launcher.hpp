// Whether mpirun, srun or torchrun started this process as one of several, told by its variables.
#pragma once

#include <optional>
#include <string>

namespace ringbench {

struct Launcher {
  std::string name;
  bool brings_mpi = false;
  bool can_bring_mpi = false;  // srun can, if it was given --mpi.
  int process = 0;             // The launcher's number for this process.
  int processes = 0;
  std::string job;  // It is the same in all of a job's processes, and can be part of a file's name.
  std::string host_name;
  std::string clash_advice;  // What the user can do about two jobs that have the same `job`.
};

// Returns nothing for a job of one process or for an allocation's shell, where a run starts its own
// workers.
std::optional<Launcher> find_launcher();

}  // namespace ringbench
