// Ring attention: each rank holds one run of the sequence, and key blocks go round the ring.
// Under a causal mask the last rank has most of the work, so efficiency is at most P / (2P - 1).
#include "tool/plan/ring_schedule.hpp"

namespace ringbench {

Plan ring_plan(const Case& c) {
  const auto queries = sharding(c, c.query_len, /*default_chunk=*/0);
  const auto keys = sharding(c, c.seq_len, /*default_chunk=*/0);
  return add_ring_schedule(c, plan_over(c, queries, keys));
}

}  // namespace ringbench
