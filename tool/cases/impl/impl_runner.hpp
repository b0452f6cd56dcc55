// Runs the jobs of a schedule that have a user's function, and shrinks their failures.
#pragma once

#include "tool/cases/impl/impl_case.hpp"
#include "tool/cases/run_schedule.hpp"

namespace ringbench {

class ImplRunner {
 public:
  // It starts Python and loads each function, and refuses an interpreter or a file that cannot be
  // used. `tick` is called several times a second while it waits.
  ImplRunner(const std::vector<ScheduledJob>& schedule, const Platform& platform,
             const CaseSettings& settings, const RunListener& listener, std::function<void()> tick);

  // Runs the job and the placement that `result` holds.
  void run(Result& result);

  // `results` are those of one function. See sort_failures.
  void sort_and_shrink(std::span<Result> results);

 private:
  void describe(const ScheduledJob& s);
  void confirm_unshrunk(Result& failure);
  Result try_job(const Job& job, Diagnose diagnose);

  const Platform& platform_;
  const CaseSettings& settings_;
  const RunListener& listener_;
  int most_ranks_;  // The largest world of the whole schedule decides the threads of every rank.
  PythonRanks ranks_;
  std::map<std::string, ImplDescription> functions_;
};

}  // namespace ringbench
