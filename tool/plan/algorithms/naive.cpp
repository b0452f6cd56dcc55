// The baseline: the full score matrix, on one rank.
#include "tool/plan/plan.hpp"

namespace ringbench {

Plan naive_plan(const Case& c) {
  const Tensors t = tensors_of(c, Shard::whole(c.query_len), Shard::whole(c.seq_len));
  Plan plan = plan_over(c, [t](int) { return t.queries; }, [t](int) { return t.keys; });
  append_step(plan, [t](int) {
    return Step{{}, {op::Attend{t.against(t.kv, t.keys), {}, t.result, t.sinks, true}}};
  });
  return plan;
}

}  // namespace ringbench
