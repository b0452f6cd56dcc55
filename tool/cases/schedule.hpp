// Decides, before any worker starts, where each job runs, what it will take, and which cannot run.
#pragma once

#include "tool/cases/case_runner.hpp"
#include "tool/cases/machine/platform.hpp"

namespace ringbench {

struct ScheduledJob {
  Job job;
  Placement placement;
  std::optional<std::string> skip;  // Why the job will not run, if it will not.
  double bytes_per_rank = 0;        // The memory of the rank that needs most.
  // Rough estimates of one run of the case, and of all the job's checks and samples.
  double seconds_per_run = 0;
  double seconds = 0;
};

// The jobs' lists of lengths may be large, so a caller that is done with them moves them in.
std::vector<ScheduledJob> schedule(std::vector<Job> jobs, const Platform& platform,
                                   const CaseSettings& settings);

// The indices of the jobs that are not skipped, in an order in which few workers have to be
// started: each function in turn and then the algorithms, and within those the smallest world
// first. Baselines that the user did not ask for come last, so that the first case to finish is one
// that they want to keep.
std::vector<size_t> running_order(const std::vector<ScheduledJob>& schedule);

// The result of a job that is skipped, or only listed by --dry-run.
Result skipped_result(const ScheduledJob& scheduled);

}  // namespace ringbench
