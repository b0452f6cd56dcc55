// The coordinator's side of one job: have it run under each pattern, judge it, and time it.
#pragma once

#include "tool/cases/schedule.hpp"

namespace ringbench {

// Fills in `result` as it goes, so that what was found is kept if a run breaks.
void examine(Result& result, const Examination& examination, Workers& workers, int threads);

// Fills in the figures that follow from the median time.
void add_rates(Timing& timing, const Case& c, const Plan& plan);

// Writes the inputs of the job's first pattern.
void save_inputs(const Job& job, const std::string& path, double free_memory_bytes);

}  // namespace ringbench
