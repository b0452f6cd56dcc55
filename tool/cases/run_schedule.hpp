// Runs a schedule: one group of workers for all the users' functions, and then one for each rank
// count of the algorithms.
#pragma once

#include "tool/cases/schedule.hpp"

namespace ringbench {

struct RunListener {
  std::function<void(const ScheduledJob&)> started;
  // It is called several times a second, but only while `finished` has had every result. Progress
  // that is shown from here therefore never runs ahead of what has been saved.
  std::function<void()> tick;
  // It gets all the results so far, in the schedule's order. It is called after each job and at the
  // end. Once it is slow, it is called only as often as a tenth of the time allows.
  std::function<void(std::vector<Result>)> finished;
  // It is asked after the last job, and gives the indices of jobs whose times are in doubt. Those
  // run again, and the faster time counts, since a disturbance only adds time.
  std::function<std::vector<size_t>()> doubtful;
  // It is told the versions of Python, PyTorch and an adapter's library, by their names.
  std::function<void(const std::string& name, const std::string& version)> found_library =
      [](const std::string&, const std::string&) {};
  // It is called before each case that is tried while a function's failures are shrunk.
  std::function<void(const Job&)> shrinking = [](const Job&) {};
};

// A job that does not fit in a GPU's memory is skipped. So is one that a worker refuses, and the
// rest then get fresh workers. If a run breaks, or a file of inputs has changed, the job is
// reported as an error and the exception goes on.
void run_schedule(const std::vector<ScheduledJob>& schedule, const Platform& platform,
                  const CaseSettings& settings, const RunListener& listener);

}  // namespace ringbench
