// A ring used for decode, as the baseline for tree attention: every rank has all the queries, and
// the whole KV cache goes past each of them. What travels grows with the length, and every rank
// repeats the same work.
#include "tool/plan/ring_schedule.hpp"

namespace ringbench {

Plan ring_decode_plan(const Case& c) {
  const auto queries = [all = Shard::whole(c.query_len)](int) { return all; };
  const auto keys = sharding(c, c.seq_len, /*default_chunk=*/0);
  Plan plan = add_ring_schedule(c, plan_over(c, queries, keys));
  plan.replicated = true;
  return plan;
}

}  // namespace ringbench
