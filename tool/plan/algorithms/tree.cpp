#include "tool/plan/algorithms/tree.hpp"

#include "tool/plan/pages.hpp"

namespace ringbench {
namespace {

std::vector<Step> tree_steps(const Case& c, const Tensors& t, int rank) {
  op::Pairing pairing = t.against(t.kv, t.keys);
  if (c.page_size > 0) {
    pairing.kv = cache_views(c, t.keys);
    pairing.paged = true;
  }
  const View sinks = rank == 0 ? t.sinks : View{};
  if (c.ranks == 1) return {{{}, {op::Attend{pairing, {}, t.result, sinks}}}};

  const StateView partial = t.running_state();
  const View max_lse = per_query_view({"max_lse"}, t.q.shape);
  const View sums =
      dense_view({"sums"}, DType::fp32, {c.batch, c.query_len, c.heads, c.value_dim + 1});
  return {
      {{}, {op::Attend{pairing, {}, partial, sinks}, op::Copy{max_lse, partial.lse}}},
      {{{TransferKind::all_max, -1, max_lse.span()}}, {}},
      {{}, {op::Weigh{sums, partial, max_lse}}},
      {{{TransferKind::all_sum, -1, sums.span()}}, {}},
      {{}, {op::Normalize{t.result, sums, max_lse}}},
  };
}

}  // namespace

Plan tree_plan_over(const Case& c, std::function<Shard(int)> keys) {
  Shard queries = Shard::whole(c.query_len);
  Plan plan = plan_over(c, [queries](int) { return queries; }, std::move(keys));
  plan.replicated = true;
  plan.share = [queries, keys = plan.keys, heads = c.heads](int rank) {
    return Share{queries, keys(rank), {0, heads}};
  };
  const auto steps_of = [c, queries, keys = plan.keys](int rank) {
    return tree_steps(c, tensors_of(c, queries, keys(rank)), rank);
  };
  plan.steps = std::ssize(steps_of(0));
  plan.step = [steps_of](int rank, int64_t index) { return steps_of(rank)[index]; };
  return plan;
}

Plan tree_plan(const Case& c) { return tree_plan_over(c, sharding(c, c.seq_len, 0)); }

}  // namespace ringbench
