// This lists the collectives that a server calls to decode over a sharded cache. They differ from
// those of dcp's plan in their kind or their dtype, and take their place in the cost.
#pragma once

#include "tool/advise/frameworks/frameworks.hpp"

namespace ringbench {

// `bytes` is as for collective_seconds.
struct Collective {
  Exchange exchange = Exchange::all_gather;
  double bytes = 0;
};

// The request's framework must be one that decodes within a tensor-parallel group.
DcpStyle dcp_style(const AdviceRequest& request);

// Returns the calls of one layer for so many sequences. The case has the whole group's heads.
std::vector<Collective> dcp_collectives(const DcpStyle& style, const Case& c, double sequences);

// Returns the all-gather that gives each rank every head's output, as tree decode does.
Collective gather_of_outputs(const Case& c);

}  // namespace ringbench
