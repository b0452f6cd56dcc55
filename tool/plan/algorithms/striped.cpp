// Striped attention: a ring whose tokens are dealt out one at a time. Under a causal mask every
// pair of shards then has about half of its pairs visible, so every step is balanced.
#include "tool/plan/ring_schedule.hpp"

namespace ringbench {

Plan striped_plan(const Case& c) {
  const auto queries = sharding(c, c.query_len, /*default_chunk=*/1);
  const auto keys = sharding(c, c.seq_len, /*default_chunk=*/1);
  return add_ring_schedule(c, plan_over(c, queries, keys));
}

}  // namespace ringbench
