// Whether mpirun, srun or torchrun started this process as one of several, told by its variables.
#pragma once

#include <optional>
#include <string>

namespace ringbench {

// What tells one job from another that runs at the same time.
struct JobName {
  // It is the same in all of a job's processes, and can be part of a file's name.
  std::string name;
  bool unique = false;  // The launcher gives no other running job this name.
  // Rank 0's host, for a job that has no id. Two jobs differ if both have one and these differ.
  std::string master_address;
  std::string clash_advice;  // What the user can do about two jobs that have one name.
};

struct Launcher {
  std::string name;
  bool brings_mpi = false;
  bool can_bring_mpi = false;  // srun can, if it was given --mpi.
  int process = 0;             // The launcher's number for this process.
  int processes = 0;
  JobName job;
  std::string host_name;
};

// Returns nothing for a job of one process or for an allocation's shell, where a run starts its own
// workers.
std::optional<Launcher> find_launcher();

}  // namespace ringbench
