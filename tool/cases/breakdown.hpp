// --breakdown and --trace: runs a loaded case again, in parts and with a clock on every step.
#pragma once

#include "tool/cases/workers.hpp"

namespace ringbench {

using Timeline = std::vector<std::vector<Activity>>;  // It has a list for each rank.

Timeline record_timeline(Workers& workers);

// It measures again if that may explain time that the first attempt left unexplained.
Breakdown measure_breakdown(Workers& workers, const Timing& timing);

// Finds the slowest ranks' figures and what bounds the case, and says so in a sentence. `timed_ms`
// is the median of the case's own samples, which is the time that has to be explained.
Breakdown conclude(std::vector<Breakdown::OfRank> ranks, double together_ms, double timed_ms);

}  // namespace ringbench
