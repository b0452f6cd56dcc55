#include "tool/impl/rank_outputs.hpp"

#include "tool/check/reading/file_outputs.hpp"
#include "tool/impl/mishaps.hpp"
#include "tool/impl/problems.hpp"
#include "tool/problem/dtypes.hpp"
#include "tool/verify/run_reference.hpp"

namespace ringbench {
namespace {

RowReader reader_of(const RankOutput& output, const Shape& shape) {
  return [&output, shape](const RowId& row, std::span<float> values) {
    const int64_t first =
        ((row.batch * shape.rows + row.token) * shape.heads + row.head) * shape.dim;
    for (int64_t d = 0; d < shape.dim; ++d)
      values[d] = load_element(output.bytes.data(), output.dtype, first + d);
  };
}

GivenOutput sharded_output(const Case& c, const std::shared_ptr<const Sharding>& sharding,
                           const std::vector<RankTokens>& tokens,
                           const std::vector<const RankOutput*>& by_rank) {
  const TensorId tensor = by_rank.front()->tensor;
  GivenOutput output;
  std::vector<RowReader> readers;
  for (int rank = 0; rank < std::ssize(by_rank); ++rank) {
    const RankOutput& own = *by_rank[rank];
    const Shape shape = shape_on_rank(c, tensor, tokens[rank]);
    const auto token = [sharding, tensor, rank](int64_t /*batch*/, int64_t row) -> int64_t {
      return sharding->of(tensor).tokens_of(rank)[row];
    };
    readers.push_back(reader_of(own, shape));
    output.parts.push_back({.rows = shape.rows, .token = token, .read = readers.back()});
    if (unit_roundoff(own.dtype) > unit_roundoff(output.saved_as)) output.saved_as = own.dtype;
  }
  output.read = [sharding, tensor, readers](const RowId& row, std::span<float> values) {
    const TokenOwners& owners = sharding->of(tensor);
    readers[owners.owner(row.token)]({row.batch, owners.row(row.token), row.head}, values);
  };
  return output;
}

// As in `check`, the parts of ranks that split the heads become one.
GivenOutput with_heads_joined(GivenOutput output, const std::shared_ptr<const Sharding>& sharding) {
  output.read = [sharding, parts = output.parts](RowId row, std::span<float> values) {
    const int rank = sharding->owner_of_head(row.head);
    row.head -= sharding->heads[rank].first;
    parts[rank].read(row, values);
  };
  output.parts.resize(1);
  output.parts.front().read = output.read;
  return output;
}

std::vector<Heads> split_heads_in(const std::vector<RankTokens>& by_rank) {
  std::vector<Heads> heads;
  for (const RankTokens& tokens : by_rank) {
    if (tokens.heads) heads.push_back(*tokens.heads);
  }
  return heads;
}

// As in `check`, equal copies are the total, and unequal ones are the ranks' shares.
GivenOutput total_of_dsinks(const Case& c, std::vector<const RankOutput*> by_rank) {
  const auto is_copy = [&](const RankOutput* each) { return each->bytes == by_rank[0]->bytes; };
  if (std::ranges::all_of(by_rank, is_copy)) by_rank.resize(1);
  std::vector<RowReader> shares;
  shares.reserve(by_rank.size());
  for (const RankOutput* share : by_rank)
    shares.push_back(reader_of(*share, shape_of(c, TensorId::dsinks)));
  return summed_dsinks(shares, DType::fp32);
}

TokenOwners owners_from(int64_t length, const std::vector<RankTokens>& by_rank,
                        std::vector<int32_t> RankTokens::* side) {
  std::vector<std::vector<int32_t>> lists;
  lists.reserve(by_rank.size());
  for (const RankTokens& tokens : by_rank) lists.push_back(tokens.*side);
  return {length, std::move(lists)};
}

// A hypothesis changes an input by replacing its `stored`, so every row must come from there, and
// none from a generator or a patch.
Inputs as_stored(Inputs inputs) {
  for (auto& [tensor, input] : inputs) {
    const auto original = std::make_shared<const InputTensor>(std::move(input));
    input = {.shape = original->shape,
             .dtype = original->dtype,
             .stored = std::bind_front(&InputTensor::read, original)};
  }
  return inputs;
}

}  // namespace

std::vector<int> lse_readings(const ImplRun& run, int group, int micro_batch) {
  const Case& c = run.job.c;
  std::map<int, int> ranks_by_reading;
  for (int rank = 0; rank < c.ranks; ++rank) {
    for (const RankOutput& output : run.replies[world_rank_of(c, group, rank)].outputs) {
      if (output.tensor == TensorId::lse && output.micro_batch == micro_batch)
        ++ranks_by_reading[output.reading];
    }
  }
  if (ranks_by_reading.empty()) return {0};
  std::vector<int> readings;
  for (const auto& [reading, ranks] : ranks_by_reading) {
    if (ranks == c.ranks) readings.push_back(reading);
  }
  if (!readings.empty()) return readings;
  throw Mishap{
      Outcome::wrong,
      "the function returned lse on only some of the ranks, or with its axes in different orders",
      "lse on some ranks"};
}

CheckInput check_input_of(const ImplRun& run, const ProblemId& id) {
  const auto [group, micro_batch, lse_reading] = id;
  const Job problem = problem_of(run.job, group, micro_batch);
  const Case& c = problem.c;
  const std::vector<RankTokens>& tokens = run.tokens[group];
  const auto sharding = std::make_shared<const Sharding>(
      Sharding{.name = run.sharding,
               .queries = owners_from(c.query_len, tokens, &RankTokens::queries),
               .keys = owners_from(c.seq_len, tokens, &RankTokens::keys),
               .heads = split_heads_in(tokens)});
  CheckInput input{.job = problem,
                   .mask = mask_rules_of(c),
                   .inputs = as_stored(problem_inputs(problem, run.pattern)),
                   .files_are_shards = c.ranks > 1};
  if (c.ranks > 1) input.sharding = *sharding;

  std::map<TensorId, std::vector<const RankOutput*>> by_tensor;
  for (int rank = 0; rank < c.ranks; ++rank) {
    for (const RankOutput& output : run.replies[world_rank_of(run.job.c, group, rank)].outputs) {
      if (output.tensor == TensorId::lse && output.reading != lse_reading) continue;
      if (output.micro_batch == micro_batch) by_tensor[output.tensor].push_back(&output);
    }
  }
  for (const auto& [tensor, by_rank] : by_tensor) {
    input.outputs[tensor] = tensor == TensorId::dsinks
                                ? total_of_dsinks(c, by_rank)
                                : sharded_output(c, sharding, tokens, by_rank);
    if (input.splits_heads())
      input.outputs[tensor] = with_heads_joined(std::move(input.outputs[tensor]), sharding);
  }
  return input;
}

}  // namespace ringbench
