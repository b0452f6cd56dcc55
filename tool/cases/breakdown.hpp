// --breakdown and --trace: runs a loaded case again, in parts and with a clock on every step.
#pragma once

#include "tool/cases/workers.hpp"

namespace ringbench {

using Timeline = std::vector<std::vector<Activity>>;  // It has a list for each rank.

Timeline record_timeline(Workers& workers);

Breakdown measure_breakdown(Workers& workers, const Timing& timing);

// Finds the slowest ranks' figures and what bounds the case, and says so in a sentence.
Breakdown conclude(std::vector<Breakdown::OfRank> ranks, double together_ms);

}  // namespace ringbench
