#include "tool/check/check_input.hpp"

#include <cmath>
#include <set>

#include "tool/plan/algorithms.hpp"

namespace ringbench {
namespace {

// The real rows of an input whose values satisfy `wanted`.
template <class Predicate>
std::vector<RowId> rows_where(const CheckInput& input, TensorId tensor, Predicate wanted) {
  const InputTensor& source = input.inputs.at(tensor);
  std::vector<RowId> rows;
  std::vector<float> values(source.shape.dim);
  for_each_real_row(input.c(), tensor, [&](const RowId& row) {
    source.read(row, values);
    if (wanted(values)) rows.push_back(row);
  });
  return rows;
}

// The needle pattern's queries hold only 1 and -1.
std::vector<RowId> needle_queries(const CheckInput& input) {
  return rows_where(input, TensorId::q, [](const std::vector<float>& row) {
    return std::ranges::all_of(row, [](float value) { return std::abs(value) == 1; });
  });
}

// Saved inputs may have been made for other rows than this sample's. So the sample also gets their
// needle queries, and the rows where a sparse dout is not zero.
void add_marked_rows(const CheckInput& input, Sample& sample) {
  constexpr int64_t kMostNeedles = 512;
  const Case& c = input.c();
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
  add(needle_queries(input), kMostNeedles);
  const bool dout_is_sparse =
      2 * std::ssize(input.nonzero_dout_rows) < c.batch * c.query_len * c.heads;
  if (dout_is_sparse) add(input.nonzero_dout_rows, std::ssize(sample.queries));
  sample.queries.assign(queries.begin(), queries.end());
  sample.keys.assign(keys.begin(), keys.end());
}

Sample rows_to_judge(const CheckInput& input) {
  const Case& c = input.c();
  Sample sample = sample_of(input.job, input.plan);
  if (!sample.complete) add_marked_rows(input, sample);
  if (std::ranges::none_of(input.outputs, is_per_key)) sample.keys.clear();
  std::erase_if(sample.queries,
                [&](const RowId& row) { return row.token >= c.real_queries(row.batch); });
  std::erase_if(sample.keys, [&](const RowId& row) { return row.token >= c.real_keys(row.batch); });
  return sample;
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
  const auto add = [&](TensorId tensor, RowReader reader) {
    inputs[tensor] = {
        .shape = shape_of(c, tensor), .dtype = dtype_of(c, tensor), .stored = std::move(reader)};
  };
  for (const TensorId tensor : {TensorId::q, TensorId::k, TensorId::v})
    add(tensor, file.reader(tensor));
  if (c.backward) add(TensorId::dout, file.reader(TensorId::dout));
  if (c.sinks) add(TensorId::sinks, file.reader(TensorId::sinks));
  if (c.alibi && file.has(TensorId::alibi_slopes)) {
    add(TensorId::alibi_slopes, file.reader(TensorId::alibi_slopes));
  } else if (c.alibi) {
    add(TensorId::alibi_slopes, default_alibi_slopes(c.heads));
  }
  return inputs;
}

std::vector<RowId> nonzero_rows(const CheckInput& input, TensorId tensor) {
  return rows_where(input, tensor, [](const std::vector<float>& row) {
    return std::ranges::any_of(row, [](float value) { return value != 0; });
  });
}

CheckInput check_input_of(const Job& job, InputFile file) {
  const Case& c = job.c;
  CheckInput input{.job = job, .plan = plan_of(c), .file = std::move(file)};
  for (const TensorId tensor : judged_tensors()) {
    if (!input.file.has(tensor)) continue;
    input.file.require_shape(tensor, c);
    input.outputs.push_back(tensor);
  }
  input.file.shard_as(input.plan);
  input.file.require_usable(c);
  input.inputs = inputs_from(input.file, c);
  if (c.backward) input.nonzero_dout_rows = nonzero_rows(input, TensorId::dout);
  input.sample = rows_to_judge(input);
  return input;
}

double key_gradient_seconds(const CheckInput& input) {
  const Case& c = input.c();
  if (input.sample.keys.empty()) return 0;
  return full_reference_seconds(c) * input.nonzero_dout_rows.size() /
         (c.batch * c.query_len * c.heads);
}

}  // namespace ringbench
