#include "tool/plan/algorithms/tree.hpp"

#include "tool/plan/pages.hpp"

namespace ringbench {
namespace {

std::vector<Step> tree_steps(const Case& c, const Tensors& t, int rank) {
  op::Attend attend = decode_call(c, t, rank);
  if (c.ranks == 1) return {Step{.operations = {attend}}};

  const StateView partial = t.running_state();
  attend.result = partial;
  const View max_lse = per_query_view({"max_lse"}, t.q.shape);
  const View sums =
      dense_view({"sums"}, DType::fp32, {c.batch, c.query_len, c.heads, c.value_dim + 1});
  return {
      Step{.operations = {attend, op::Copy{.target = max_lse, .source = partial.lse}}},
      Step{.transfers = {Transfer{.kind = TransferKind::all_max, .span = max_lse.span()}}},
      Step{.operations = {op::Weigh{.sums = sums, .partial = partial, .max_lse = max_lse}}},
      Step{.transfers = {Transfer{.kind = TransferKind::all_sum, .span = sums.span()}}},
      Step{.operations = {op::Normalize{.result = t.result, .sums = sums, .max_lse = max_lse}}},
  };
}

}  // namespace

op::Attend decode_call(const Case& c, const Tensors& t, int rank) {
  op::Pairing pairing = t.against(t.kv, t.keys);
  if (c.page_size > 0) {
    pairing.kv = cache_views(c, t.keys);
    pairing.paged = true;
  }
  op::Attend attend{.pairing = pairing, .result = t.result};
  if (rank == 0) attend.sinks = t.sinks;  // They must be counted once, not once for each rank.
  return attend;
}

Plan decode_plan_over(const Case& c, std::function<Shard(int)> keys) {
  Shard queries = Shard::whole(c.query_len);
  Plan plan = plan_over(c, [queries](int) { return queries; }, std::move(keys));
  plan.share = [queries, keys = plan.keys, heads = c.heads](int rank) {
    return Share{.queries = queries, .keys = keys(rank), .heads = {0, heads}};
  };
  return plan;
}

Plan tree_plan_over(const Case& c, std::function<Shard(int)> keys) {
  Plan plan = decode_plan_over(c, std::move(keys));
  plan.replicated = true;
  const auto steps_of = [c, queries = plan.queries, keys = plan.keys](int rank) {
    return tree_steps(c, tensors_of(c, queries(rank), keys(rank)), rank);
  };
  plan.steps = std::ssize(steps_of(0));
  plan.step = [steps_of](int rank, int64_t index) { return steps_of(rank)[index]; };
  return plan;
}

Plan tree_plan(const Case& c) {
  return tree_plan_over(c, sharding(c, c.seq_len, /*default_chunk=*/0));
}

}  // namespace ringbench
