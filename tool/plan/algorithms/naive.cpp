// The baseline computes the full matrix of scores, on one rank.
#include "tool/plan/plan.hpp"

namespace ringbench {

Plan naive_plan(const Case& c) {
  const Tensors t = tensors_of(c, Shard::whole(c.query_len), Shard::whole(c.seq_len));
  Plan plan = plan_over(c, [t](int) { return t.queries; }, [t](int) { return t.keys; });
  append_step(plan, [t](int) {
    const op::Attend attend{
        .pairing = t.against(t.kv, t.keys), .result = t.result, .sinks = t.sinks, .naively = true};
    return Step{.operations = {attend}};
  });
  return plan;
}

}  // namespace ringbench
