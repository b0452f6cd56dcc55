#include "tool/impl/problems.hpp"

#include "tool/check/sharding.hpp"
#include "tool/plan/algorithms.hpp"

namespace ringbench {

Job problem_of(Job job, int group, int micro_batch) {
  Case& c = job.c;
  c.seed += group * c.micro_batches + micro_batch;
  c.algorithm = "ring";
  c.ulysses_size = 0;
  c.impl.clear();
  c.groups = 1;
  c.micro_batches = 1;
  c.strided = false;
  return job;
}

Inputs problem_inputs(const Job& problem, std::optional<Pattern> pattern) {
  const Case& c = problem.c;
  const Plan plan = plan_of(c);
  Inputs inputs = pattern ? inputs_of(problem, plan, sample_for_saving(problem, plan), *pattern)
                          : timed_inputs_of(problem, plan);
  if (c.backward && is_padded(c.mask)) {
    InputTensor& dout = inputs.at(TensorId::dout);
    std::vector<int64_t> real_queries(c.batch);
    for (int64_t b = 0; b < c.batch; ++b) real_queries[b] = c.real_queries(b);
    const RowReader masked = [real_queries, unmasked = dout](const RowId& row,
                                                             std::span<float> values) {
      if (row.token < real_queries[row.batch]) return unmasked.read(row, values);
      std::ranges::fill(values, 0);
    };
    dout = {.shape = dout.shape, .dtype = dout.dtype, .stored = masked};
  }
  return inputs;
}

RankTokens tokens_under(std::string_view sharding, const Case& problem, int rank) {
  const Sharding all = sharding_named(sharding, problem, problem.ranks).value();
  RankTokens tokens{.queries = all.queries.tokens_of(rank), .keys = all.keys.tokens_of(rank)};
  if (all.splits_heads()) tokens.heads = all.heads[rank];
  return tokens;
}

Shape shape_on_rank(const Case& c, TensorId tensor, const RankTokens& tokens) {
  Shape shape = shape_of(c, tensor);
  if (is_per_query(tensor)) shape.rows = std::ssize(tokens.queries);
  if (is_per_query(tensor) && tokens.heads) shape.heads = tokens.heads->size();
  if (is_per_key(tensor)) shape.rows = std::ssize(tokens.keys);
  return shape;
}

// Padding holds ordinary numbers, as it does in a model. A masked NaN would spoil a right result,
// and zeros would hide much of a wrong one.
void write_shard(std::byte* target, const Case& problem, TensorId tensor, const InputTensor& input,
                 const RankTokens& tokens, const std::function<void()>& made_progress) {
  const Shape shape = shape_on_rank(problem, tensor, tokens);
  std::vector<float> values(shape.dim);
  int64_t next = 0;
  for_each_row(shape, [&](RowId row) {
    if (row.head == 0) made_progress();
    if (is_per_query(tensor)) row.token = tokens.queries[row.token];
    if (is_per_query(tensor) && tokens.heads) row.head += tokens.heads->first;
    if (is_per_key(tensor)) row.token = tokens.keys[row.token];
    const bool pads_shard = row.token < 0;
    input.read({row.batch, std::max<int64_t>(row.token, 0), row.head}, values);
    for (const float value : values) {
      const bool is_zero = (pads_shard && is_gradient(tensor)) || !std::isfinite(value);
      store_element(target, input.dtype, next++, is_zero ? 0 : value);
    }
  });
}

}  // namespace ringbench
