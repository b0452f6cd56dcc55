// Striped attention: a ring whose tokens are dealt out one at a time. Under a causal mask every
// pair of shards then has about half of its pairs visible, so every step is balanced.
#include "tool/plan/ring_schedule.hpp"

namespace ringbench {

Plan striped_plan(const Case& c) {
  return add_ring_schedule(c, plan_over(c, sharding(c, c.query_len, 1), sharding(c, c.seq_len, 1)));
}

}  // namespace ringbench
