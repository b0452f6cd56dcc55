#include "tool/check/check_result.hpp"

#include <cmath>

#include "tool/verify/bounds.hpp"
#include "tool/verify/verdict.hpp"

namespace ringbench {
namespace {

// PyTorch's CPU kernel keeps its gradients in the case's dtype, and adds to them block by block.
// These are the sizes of its blocks.
constexpr int64_t kPyTorchKeyBlock = 512;
int64_t pytorch_query_block(int64_t queries) {
  if (queries < 192) return 32;
  if (queries < 768) return 64;
  return 256;
}

// How often such a kernel rounds one row of a gradient.
int64_t running_sum_roundings(const CheckInput& input, TensorId gradient) {
  const Case& c = input.c();
  if (is_per_query(gradient))
    return c.ranks * ceil_div(ceil_div(c.seq_len, c.ranks), kPyTorchKeyBlock);
  const int64_t queries = ceil_div(c.query_len, c.ranks);
  const int64_t blocks = ceil_div(queries, pytorch_query_block(queries));
  // A query whose dout is zero adds exactly.
  return std::min(c.group() * c.ranks * blocks, std::ssize(input.nonzero_dout_rows));
}

// n independent roundings have a deviation of sqrt(n / 3) roundoffs, and three deviations are
// allowed. The last rounding is in the bound already.
void allow_for_running_sums(std::vector<ExpectedRow>& rows, const CheckInput& input,
                            TensorId gradient) {
  const int64_t roundings = std::max<int64_t>(running_sum_roundings(input, gradient) - 1, 0);
  const double drift = unit_roundoff(input.c().dtype) * std::sqrt(3 * roundings);
  for (ExpectedRow& row : rows) {
    row.bound += drift * row.size;
    row.noise += drift;
  }
}

// Kernels keep an LSE in fp32, but it may have been saved in 16 bits.
void allow_for_rounded_lse(std::vector<ExpectedRow>& rows, const CheckInput& input) {
  const TensorPart& part = input.file.tensors().parts(TensorId::lse).front();
  const std::optional<DType> saved_as = dtype_of(part.stored->type);
  if (!saved_as || !is_narrower_than_fp32(*saved_as)) return;
  for (ExpectedRow& row : rows) {
    if (!std::isfinite(row.value[0])) continue;
    row.bound += unit_roundoff(*saved_as) * std::abs(row.value[0]);
    row.noise = row.bound;
  }
}

// Scans one rank's shard of an output, as that rank would have under `validate`.
Observed observe_shard(const CheckInput& input, const Port& port, const RowReader& read,
                       const ParallelFor& parallel) {
  const Case& c = input.c();
  const Shape shape = shape_of(c, port.tensor);
  std::vector<float> values(shape.dim);
  Observer observer(c, port, input.sample, input.inputs);
  for (RowId local; local.batch < c.batch; ++local.batch) {
    const int64_t real = port.shard.rows_before(real_rows(c, port.tensor, local.batch));
    for (local.token = 0; local.token < real; ++local.token) {
      parallel.checkpoint();
      const int64_t token = port.shard.token(local.token);
      for (local.head = 0; local.head < shape.heads; ++local.head) {
        read({local.batch, token, local.head}, values);
        observer.see(local, values);
      }
    }
  }
  return observer.finish();
}

std::vector<Observed> observe_shards(const CheckInput& input, TensorId tensor,
                                     const ParallelFor& parallel) {
  const RowReader read = input.file.reader(tensor);
  const auto& shard_of = is_per_key(tensor) ? input.plan.keys : input.plan.queries;
  std::vector<Observed> by_rank(input.c().ranks);
  for (int rank = 0; rank < input.c().ranks; ++rank) {
    const Port port{.tensor = tensor, .shard = shard_of(rank)};
    by_rank[rank] = observe_shard(input, port, read, parallel);
  }
  return by_rank;
}

}  // namespace

void allow_for_other_kernels(Expected& expected, const CheckInput& input) {
  for (auto& [tensor, rows] : expected) {
    if (!input.has_output(tensor)) continue;
    if (tensor == TensorId::lse) allow_for_rounded_lse(rows, input);
    if (is_gradient(tensor)) allow_for_running_sums(rows, input, tensor);
  }
}

CheckResult judge(CheckInput input, ParallelFor& parallel) {
  Expected expected = expected_of(input.c(), input.sample, input.inputs, parallel);
  allow_for_other_kernels(expected, input);
  const bool q_is_zero = nonzero_rows(input, TensorId::q).empty();
  std::vector<Check> checks(input.outputs.size());
  parallel.run(std::ssize(checks), [&](int64_t i) {
    const std::vector<Observed> by_rank = observe_shards(input, input.outputs[i], parallel);
    std::vector<const Observed*> reports(by_rank.size());
    std::ranges::transform(by_rank, reports.begin(), [](const Observed& one) { return &one; });
    Comparison comparison{
        .job = input.job, .pattern = Pattern::file, .sample = input.sample, .expected = expected};
    checks[i] = compare(comparison, reports);
    if (!q_is_zero) return;
    // The share is only reported, because another kernel may round its partial sums and be right.
    comparison.pattern = Pattern::uniform;
    checks[i].misrounded_share = compare(comparison, reports).misrounded_share;
  });
  return {.input = std::move(input), .expected = std::move(expected), .checks = std::move(checks)};
}

}  // namespace ringbench
