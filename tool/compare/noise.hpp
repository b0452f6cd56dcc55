// This estimates how far two timings of one case can differ by chance (docs/reports.md).
//
// The samples of one run share the machine's state, so their spread says little about the next
// run. A real slowdown multiplies all the samples and changes nothing else, whereas a disturbed
// machine leaves signs: the samples spread out, the cases disagree, or the CPU's peak rate moves.
// The margin of noise is the change that those signs could explain.
//
// The peak rate is measured just before a case's samples.
#pragma once

#include <vector>

#include "tool/problem/result.hpp"

namespace ringbench {

// These are the timed runs of one case on one side. There is at least one.
struct TimedRuns {
  const Timing* fastest;           // It has at least one sample.
  std::vector<double> medians_ms;  // It has each run's median, in ascending order.
};

struct TimingPair {
  TimedRuns before, after;
  // Both ran on one kind of machine, with one kernel and thread count, so their peak rates agree
  // unless the machine was disturbed.
  bool peaks_are_comparable = false;
  // It ran on a CPU, and is of a kind for which no peak rate was measured.
  bool lacks_peak = false;
  bool uses_several_cores = false;
};

struct Difference {
  double ratio = 1;   // This is the new time over the old.
  double margin = 1;  // Noise could explain this factor, either way.

  bool exceeds_noise() const { return ratio > margin || ratio < 1 / margin; }
};

// The two are equal if each side has one run.
struct TimeChange {
  Difference typical;  // It is between the medians of the sides' runs.
  Difference fastest;  // It is between the sides' fastest runs.
};

// Returns a change for each pair. The pairs must come from the same two sets of runs, because each
// is taken as evidence of the noise in the others.
std::vector<TimeChange> time_changes(const std::vector<TimingPair>& pairs);

}  // namespace ringbench
