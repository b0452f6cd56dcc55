#include "tool/check/check_input.hpp"

#include <cmath>
#include <set>

#include "tool/plan/algorithms.hpp"
#include "tool/verify/bounds.hpp"
#include "tool/verify/verdict.hpp"

namespace ringbench {
namespace {

// The real queries in whose row of `source` every value is, or is not, of that magnitude.
std::vector<RowId> queries_where(const Case& c, const Source& source, float magnitude, bool is) {
  std::vector<RowId> rows;
  std::vector<float> values(source.shape.dim);
  for (RowId row; row.batch < c.batch; ++row.batch) {
    for (row.token = 0; row.token < c.real_queries(row.batch); ++row.token) {
      for (row.head = 0; row.head < c.heads; ++row.head) {
        source.read(row, values);
        if (std::ranges::all_of(values, [&](float x) { return std::abs(x) == magnitude; }) == is) {
          rows.push_back(row);
        }
      }
    }
  }
  return rows;
}

// Saved inputs may have been made for other rows than a sample's: the needle pattern's queries,
// which are all ones and minus ones, and those where a sparse dout is not zero.
void add_marked_rows(CheckInput& input) {
  constexpr int64_t kMostNeedles = 512;
  const Case& c = input.c();
  Sample& sample = input.sample;
  std::set<RowId> queries(sample.queries.begin(), sample.queries.end());
  std::set<RowId> keys(sample.keys.begin(), sample.keys.end());
  const auto add = [&](const std::vector<RowId>& rows, int64_t most) {
    for (int64_t i = 0; i < std::ssize(rows); i += ceil_div(std::ssize(rows), most)) {
      const auto [first, last] = visible_keys(input.plan.visibility, rows[i].batch, rows[i].token);
      queries.insert(rows[i]);
      if (!c.backward || first == last) continue;
      for (const int64_t edge : {first, last - 1}) {
        keys.insert({rows[i].batch, edge, rows[i].head / c.group()});
      }
    }
  };
  add(queries_where(c, input.inputs.at(TensorId::q), 1, true), kMostNeedles);
  if (2 * std::ssize(input.nonzero_dout_rows) < c.batch * c.query_len * c.heads) {
    add(input.nonzero_dout_rows, std::ssize(sample.queries));
  }
  sample.queries.assign(queries.begin(), queries.end());
  sample.keys.assign(keys.begin(), keys.end());
}

// PyTorch's CPU kernel keeps its gradients in the case's dtype, and adds to them block by block:
// to dQ for each 512 keys, and to dK and dV for each 32, 64 or, from 768 rows, 256 queries.
int64_t running_sum_roundings(const CheckInput& input, TensorId gradient) {
  const Case& c = input.c();
  if (gradient == TensorId::dq) return c.ranks * ceil_div(ceil_div(c.seq_len, c.ranks), 512);
  const int64_t rows = ceil_div(c.query_len, c.ranks);
  const int64_t blocks = ceil_div(rows, rows < 192 ? 32 : rows < 768 ? 64 : 256);
  return std::min(c.group() * c.ranks * blocks,
                  std::ssize(input.nonzero_dout_rows));  // zeros add exactly
}

// Each rank's shard, as if that rank had reported it.
std::vector<Observed> observe(const CheckInput& input, TensorId name, const ParallelFor& parallel) {
  const Case& c = input.c();
  const RowReader read = input.file.reader(name);
  const Shape shape = shape_of(c, name);
  std::vector<float> values(shape.dim);
  std::vector<Observed> by_rank;
  for (int rank = 0; rank < c.ranks; ++rank) {
    const Port port{.tensor = name,
                    .shard = is_per_key(name) ? input.plan.keys(rank) : input.plan.queries(rank)};
    Observer observer(c, port, input.sample, input.inputs, false);
    for (RowId local; local.batch < c.batch; ++local.batch) {
      const int64_t real = port.shard.rows_before(real_rows(c, name, local.batch));
      for (local.token = 0; local.token < real; ++local.token) {
        parallel.checkpoint();
        const int64_t token = port.shard.token(local.token);
        for (local.head = 0; local.head < shape.heads; ++local.head) {
          read({local.batch, token, local.head}, values);
          observer.see(local, values);
        }
      }
    }
    by_rank.push_back(observer.finish());
  }
  return by_rank;
}

}  // namespace

std::vector<TensorId> judged_tensors() {
  std::vector<TensorId> tensors;
  for (const TensorTraits& row : tensor_table()) {
    if (row.role == TensorRole::output && row.read_from_files) tensors.push_back(row.id);
  }
  return tensors;
}

Inputs inputs_from(const InputFile& file, const Case& c) {
  Inputs inputs;
  for (const TensorId name : {TensorId::q, TensorId::k, TensorId::v, TensorId::dout}) {
    if (name == TensorId::dout && !c.backward) continue;
    inputs[name] = {.shape = file.shape(name), .dtype = c.dtype, .stored = file.reader(name)};
  }
  if (c.sinks)
    inputs[TensorId::sinks] = {.shape = {1, 1, c.heads, 1}, .stored = file.reader(TensorId::sinks)};
  if (!c.alibi) return inputs;
  const RowReader usual_slopes = [heads = c.heads](const RowId& row, std::span<float> slope) {
    slope[0] = static_cast<float>(alibi_slope(row.head, heads));
  };
  inputs[TensorId::alibi_slopes] = {.shape = {c.batch, 1, c.heads, 1},
                                    .stored = file.has(TensorId::alibi_slopes)
                                                  ? file.reader(TensorId::alibi_slopes)
                                                  : usual_slopes};
  return inputs;
}

CheckInput check_input_of(const Job& job, InputFile file) {
  const Case& c = job.c;
  CheckInput input{job, plan_of(c), std::move(file)};
  for (const TensorId name : judged_tensors()) {
    if (!input.file.has(name)) continue;
    input.file.require_shape(name, shape_of(c, name));
    input.claimed.emplace_back(name);
  }
  input.file.shard_as(input.plan);
  input.file.require_usable(c);
  input.inputs = inputs_from(input.file, c);
  if (c.backward)
    input.nonzero_dout_rows = queries_where(c, input.inputs.at(TensorId::dout), 0, false);

  Sample& sample = input.sample = sample_of(job, input.plan);
  if (!sample.complete) add_marked_rows(input);
  if (!input.claims(TensorId::dk) && !input.claims(TensorId::dv)) sample.keys.clear();
  std::erase_if(sample.queries,
                [&](const RowId& row) { return row.token >= c.real_queries(row.batch); });
  std::erase_if(sample.keys, [&](const RowId& row) { return row.token >= c.real_keys(row.batch); });
  return input;
}

double key_gradient_seconds(const CheckInput& input) {
  const Case& c = input.c();
  if (input.sample.keys.empty()) return 0;
  return full_reference_seconds(c) * input.nonzero_dout_rows.size() /
         (c.batch * c.query_len * c.heads);
}

void allow_for_other_kernels(Expected& expected, const CheckInput& input) {
  for (auto& [name, rows] : expected) {
    if (!input.claims(name) || name == TensorId::out) continue;
    if (name == TensorId::lse) {  // kernels keep it in fp32, but it may have been saved in 16 bits
      const Stored type = input.file.tensors().pieces(name).front().stored->type;
      if (type != Stored::bf16 && type != Stored::fp16) continue;
      const double roundoff = unit_roundoff(type == Stored::bf16 ? DType::bf16 : DType::fp16);
      for (ExpectedRow& row : rows) {
        if (std::isfinite(row.value[0])) row.noise = row.bound += roundoff * std::abs(row.value[0]);
      }
      continue;
    }
    // n independent roundings have a deviation of sqrt(n / 3) roundoffs; three of those are
    // allowed. The last rounding is in the bound already.
    const int64_t roundings = std::max<int64_t>(running_sum_roundings(input, name) - 1, 0);
    const double drift = unit_roundoff(input.c().dtype) * std::sqrt(3 * roundings);
    for (ExpectedRow& row : rows) {
      row.bound += drift * row.size;
      row.noise += drift;
    }
  }
}

std::vector<Check> judge(CheckInput& input, ParallelFor& parallel) {
  const Case& c = input.c();
  input.expected = expected_of(c, input.sample, input.inputs, parallel);
  allow_for_other_kernels(input.expected, input);
  const bool uniform = queries_where(c, input.inputs.at(TensorId::q), 0, false).empty();
  std::vector<Check> checks(input.claimed.size());
  parallel.run(std::ssize(checks), [&](int64_t i) {
    const std::vector<Observed> by_rank = observe(input, input.claimed[i], parallel);
    std::vector<const Observed*> reports(by_rank.size());
    std::ranges::transform(by_rank, reports.begin(), [](const Observed& one) { return &one; });
    const auto under = [&](Pattern pattern) {
      return compare({input.job, pattern, input.sample, input.expected}, reports);
    };
    checks[i] = under(Pattern::file);
    // Only reported: another kernel may lawfully round its partial sums.
    if (uniform) checks[i].misrounded_share = under(Pattern::uniform).misrounded_share;
  });
  return checks;
}

double row_error(std::span<const float> actual, const ExpectedRow& expected) {
  double squares = 0;
  for (size_t d = 0; d < actual.size(); ++d) {
    const double error = actual[d] == expected.value[d] ? 0 : actual[d] - expected.value[d];
    squares += error * error;
  }
  return std::isnan(squares) ? INFINITY : std::sqrt(squares);
}

}  // namespace ringbench
