// Ring attention: each rank holds one run of the sequence, and key blocks go round the ring.
// Under a causal mask the last rank has most of the work, so efficiency is at most P / (2P - 1).
#include "tool/plan/ring_schedule.hpp"

namespace ringbench {

Plan ring_plan(const Case& c) {
  return add_ring_schedule(c, plan_over(c, sharding(c, c.query_len, 0), sharding(c, c.seq_len, 0)));
}

}  // namespace ringbench
