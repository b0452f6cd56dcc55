// The worker's side of a rehearsal: one device runs each rank's steps in turn, and holds only that
// rank's buffers meanwhile.
#pragma once

#include "tool/device/device.hpp"
#include "tool/problem/job.hpp"

namespace ringbench {

// What one rank's turn found.
struct Turn {
  // For each run, the time of each step of the case's plan.
  std::vector<std::vector<double>> step_ms;
  int64_t throttled_runs = 0;
  int64_t bytes = 0;  // The rank's memory.
  // The first output that held NaN or a wrong page, if the outputs were scanned.
  std::string bad_output;
};

// A turn for each rank, in which its steps are timed `runs` times.
std::vector<Turn> take_turns(const Job& job, Device& device, int64_t runs, bool scan_outputs);

}  // namespace ringbench
