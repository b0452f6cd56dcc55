// Decode context parallelism, as vLLM and SGLang run it. Under tensor parallelism a rank has only
// its own query heads, and here it also has only its own tokens of the cache. So the ranks gather
// the queries, attend to their own keys with all the heads, gather the LSEs to weigh their partial
// results, and reduce-scatter those by head. What travels does not depend on the length.
#include "tool/plan/algorithms/tree.hpp"

namespace ringbench {
namespace {

// A collective's parts are equal, so every rank has room for this many heads. If the ranks do not
// divide the heads, the room at the end stays unused.
int64_t heads_per_rank(const Case& c) { return ceil_div(c.heads, c.ranks); }

Heads dcp_heads(const Case& c, int rank) {
  const int64_t most = heads_per_rank(c);
  return {std::min(rank * most, c.heads), std::min((rank + 1) * most, c.heads)};
}

// It is [heads, batch, queries, dim], so that a rank's heads are one part of a collective.
View head_major_view(const Case& c, Buffer buffer, DType dtype, int64_t dim) {
  return {.buffer = buffer,
          .dtype = dtype,
          .shape = {c.batch, c.query_len, c.heads, dim},
          .strides = {.batch = c.query_len * dim, .row = dim, .head = c.batch * c.query_len * dim}};
}

Step collective_step(const Case& c, TransferKind kind, const View& head_major) {
  const Span span = head_major.heads({0, heads_per_rank(c) * c.ranks}).span();
  return {.transfers = {Transfer{.kind = kind, .span = span}}};
}

std::vector<Step> dcp_steps(const Case& c, const Tensors& t, int rank) {
  op::Attend attend = decode_call(c, t, rank);
  if (c.ranks == 1) return {Step{.operations = {attend}}};

  const Heads own = dcp_heads(c, rank);
  const View queries = head_major_view(c, {"gathered_q"}, c.dtype, c.head_dim);
  const View sums = head_major_view(c, {"sums"}, DType::fp32, c.value_dim + 1);
  const View max_lse = per_query_view({"max_lse"}, queries.shape);
  const View own_max_lse = per_query_view({"own_max_lse"}, t.q.shape);
  const Span lses{.buffer = {"gathered_lses"}, .count = c.ranks * max_lse.shape.elements()};

  StateView partial{.out = dense_view({"state_out"}, DType::fp32, shape_of(c, TensorId::out)),
                    .lse = per_query_view(lses.buffer, queries.shape)};
  partial.lse.offset = rank * max_lse.shape.elements();
  attend.pairing.q = queries;
  attend.pairing.first_head = 0;
  attend.result = partial;
  return {
      Step{.operations = {op::Copy{.target = queries.heads(own), .source = t.q}}},
      collective_step(c, TransferKind::all_gather, queries),
      Step{.operations = {attend}},
      Step{.transfers = {Transfer{.kind = TransferKind::all_gather, .span = lses}}},
      Step{.operations = {op::MaxLse{.max_lse = max_lse, .lses = lses},
                          op::Weigh{.sums = sums, .partial = partial, .max_lse = max_lse}}},
      collective_step(c, TransferKind::reduce_scatter, sums),
      Step{
          .operations = {op::Copy{.target = own_max_lse, .source = max_lse.heads(own)},
                         op::Normalize{
                             .result = t.result, .sums = sums.heads(own), .max_lse = own_max_lse}}},
  };
}

}  // namespace

Plan dcp_plan(const Case& c) {
  const auto keys = sharding(c, c.seq_len, /*default_chunk=*/1);
  const auto tensors = [c, keys](int rank) {
    return tensors_of(c, Shard::whole(c.query_len), keys(rank), dcp_heads(c, rank));
  };
  Plan plan = decode_plan_over(c, keys);
  plan.own_heads = [c](int rank) { return dcp_heads(c, rank); };
  plan.ports = [tensors](int rank) { return tensors(rank).ports(); };
  const auto steps_of = [c, tensors](int rank) { return dcp_steps(c, tensors(rank), rank); };
  plan.steps = std::ssize(steps_of(0));
  plan.step = [steps_of](int rank, int64_t index) { return steps_of(rank)[index]; };
  return plan;
}

}  // namespace ringbench
