// The times of each rank's steps in a rehearsal, and what follows from them for the whole case.
#pragma once

#include <cstdint>
#include <vector>

#include "tool/problem/rehearsal.hpp"

namespace ringbench {

class StepTimes {
 public:
  StepTimes(int ranks, int64_t steps);

  // One run of one rank. The functions below need equally many of every rank.
  void add(int rank, const std::vector<double>& step_ms);

  // The case's times with free transfers: each step takes as long as its slowest rank.
  //
  // The ranks ran at different moments, so a disturbance of any one of them would set the time of a
  // whole round. Sample i is therefore made of the i-th fastest run of each step of each rank, and
  // the median sample is made of their medians.
  std::vector<double> samples_ms() const;

  // `step_bytes` is, for each step, the most that a rank sends or receives in it.
  Rehearsal conclude(const std::vector<double>& step_bytes) const;

 private:
  // The times of each rank and step, in ascending order.
  std::vector<std::vector<std::vector<double>>> times_;
};

}  // namespace ringbench
