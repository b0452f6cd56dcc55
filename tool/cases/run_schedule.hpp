// Runs a schedule: one group of workers for each rank count, the smallest first, so that a
// one-rank baseline comes before the cases that are measured against it.
#pragma once

#include "tool/cases/case_runner.hpp"

namespace ringbench {

struct Listener {
  std::function<void(const Scheduled&)> started;
  std::function<void()> tick;  // several times a second
  // With all the results so far, in the schedule's order: after each job, or if that is slow as
  // often as a tenth of the time allows, and always at the end.
  std::function<void(std::vector<Result>)> finished;
};

// A job that does not fit in a GPU's memory is skipped. So is one that a worker refuses, and the
// rest then get fresh workers. If a run breaks, its job is reported as an error and the exception
// goes on.
void run_schedule(const std::vector<Scheduled>& schedule, const Site& site,
                  const Examination& examination, const Listener& listener);

}  // namespace ringbench
