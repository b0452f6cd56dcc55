// This estimates how far two timings of one case can differ by chance (docs/reports.md).
//
// The samples of one run share the machine's state, so their spread says little about the next
// run. A real slowdown multiplies all the samples and changes nothing else, whereas a disturbed
// machine leaves signs: the samples change shape, the cases disagree, or the CPU's peak rate moves.
// The margin of noise is the change that those signs could explain.
//
// The peak rate is what the docs call the CPU's limit. It is measured just before a case's samples.
#pragma once

#include <vector>

#include "tool/problem/result.hpp"

namespace ringbench {

// These are the old and the new timing of one case. Each has at least one sample.
struct TimingPair {
  const Timing* before;
  const Timing* after;
  // Both ran on one kind of machine, with one kernel and thread count, so their peak rates agree
  // unless the machine was disturbed.
  bool peaks_are_comparable = false;
  // It ran on a CPU, and is of a kind that may have no peak rate measured beside it.
  bool may_lack_peak = false;
  int64_t runs = 1;  // Each timing is the fastest of at least this many runs.
  // This is a side's second-fastest run over its fastest, on the side where that is larger.
  double repeat_ratio = 1;
};

struct Difference {
  double ratio = 1;   // This is the new median over the old.
  double margin = 1;  // Noise could explain this factor, either way.

  bool exceeds_noise() const { return ratio > margin || ratio < 1 / margin; }
};

// Returns a difference for each pair. The pairs must come from the same two sets of runs, because
// each is taken as evidence of the noise in the others.
std::vector<Difference> differences(const std::vector<TimingPair>& pairs);

}  // namespace ringbench
