// Collects a case's timings, and decides when there are enough.
#pragma once

#include "tool/problem/result.hpp"

namespace ringbench {

class Sampler {
 public:
  static constexpr int64_t kMostSamples = 1000;

  explicit Sampler(const TimingOptions& timing_options) : options_(timing_options) {}

  void add(double milliseconds) { samples_.push_back(milliseconds); }

  // How many more samples to take before asking again, after `seconds` of timing. 0 means stop.
  int64_t next_batch(double seconds) const;

  // The samples, their median, minimum and interquartile range.
  Timing timing() const;

 private:
  TimingOptions options_;
  std::vector<double> samples_;
};

// Whether the middle halves of two cases' samples overlap.
bool too_close_to_call(const Timing& first, const Timing& second);

}  // namespace ringbench
