// Zigzag attention: a ring in which a rank holds a chunk from each end of each document. Under a
// causal mask the late chunk makes up for the early one, and unlike stripes the chunks are long
// runs, so most tiles need no mask.
#include "tool/plan/ring_schedule.hpp"

namespace ringbench {

Plan zigzag_plan(const Case& c) { return add_ring_schedule(c, plan_over_zigzag(c)); }

}  // namespace ringbench
