// How far two timings of one case can differ by chance (docs/reports.md).
//
// The samples of a run share the machine's state, so their spread says little of the next run's.
// What does is the evidence that the state changed between the runs. A real slowdown multiplies the
// samples and leaves no such evidence.
#pragma once

#include <vector>

#include "tool/problem/result.hpp"

namespace ringbench {

// Neither timing is null or without samples.
struct TimingPair {
  const Timing* before;
  const Timing* after;
  bool same_limit = false;  // the limits were measured alike: one machine, kernel and thread count
  bool unwatched = false;   // on a CPU, and of a kind that need not have a limit measured beside it
  int64_t runs = 1;         // that each timing is the fastest of, on the side with fewer
  double repeat_ratio = 1;  // the second-fastest run over the fastest, on the side where it is more
};

struct Difference {
  double ratio = 1;   // of the medians, after over before
  double margin = 1;  // the factor that noise could explain

  bool real() const { return ratio > margin || ratio < 1 / margin; }
};

// The pairs are of the same two lots of runs, so each is evidence about the others.
std::vector<Difference> differences(const std::vector<TimingPair>& pairs);

}  // namespace ringbench
