// Shows how fast `doctor` found each rank and link, in its own summary and in a report.
#pragma once

#include "tool/problem/report.hpp"
#include "tool/report/document/document.hpp"

namespace ringbench {

// The ranks and the matrix of links, in a form that suits their number. A Preformatted block
// belongs to the paragraph before it. The report must be one of `doctor`.
DocumentBlocks speed_blocks(const Report& report);

// The outliers, and the verdict of --expect.
std::vector<Callout> speed_callouts(const Report& report);

// Why the machine cannot simply be called ready, as in "it has 1 outlier". It may be empty.
std::string speed_doubts(const Readiness& readiness);

}  // namespace ringbench
