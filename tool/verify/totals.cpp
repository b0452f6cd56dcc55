#include "tool/verify/totals.hpp"

#include <cmath>

#include "reference/vectors.hpp"

namespace ringbench {
namespace {

void add_keys(GroupTotals& totals, const Case& c, const Inputs& inputs,
              const reference::MaskRules& mask, const HeadGroup& group,
              const ParallelFor& parallel) {
  const reference::Reader read_k = exact_reader(c, inputs, TensorId::k, parallel);
  const reference::Reader read_v = exact_reader(c, inputs, TensorId::v, parallel);
  std::vector<double> k(c.head_dim), v(c.value_dim);
  totals.lowest_v = totals.highest_v = std::vector<float>(c.value_dim);
  for (reference::Row row{group.batch, 0, group.kv_head}; row.token < c.seq_len; ++row.token) {
    if (!mask.is_real_key(row.batch, row.token)) continue;
    read_k(row, k);
    read_v(row, v);
    totals.largest_k = std::max(totals.largest_k, reference::norm(k));
    totals.largest_v = std::max(totals.largest_v, reference::norm(v));
    for (size_t d = 0; d < v.size(); ++d) {
      totals.lowest_v[d] = std::min(totals.lowest_v[d], static_cast<float>(v[d]));
      totals.highest_v[d] = std::max(totals.highest_v[d], static_cast<float>(v[d]));
    }
  }
}

double largest_query(const Case& c, const Inputs& inputs, const reference::MaskRules& mask,
                     const HeadGroup& group, const ParallelFor& parallel) {
  std::vector<float> q(c.head_dim);
  double largest = 0;
  for (int64_t token = 0; token < c.query_len; ++token) {
    parallel.checkpoint();
    if (!mask.is_real_query(group.batch, token)) continue;
    for (int64_t member = 0; member < c.group(); ++member) {
      inputs.at(TensorId::q).read({group.batch, token, group.kv_head * c.group() + member}, q);
      largest = std::max(largest, norm_of(q));
    }
  }
  return largest;
}

void add_douts(GroupTotals& totals, const Case& c, const Inputs& inputs,
               const reference::Mask& mask, const std::vector<RowId>& rows) {
  std::vector<float> q(c.head_dim), dout(c.value_dim);
  totals.dout_sum.resize(c.value_dim);
  for (const RowId& row : rows) {
    if (!mask.sees_any(to_reference(row))) continue;
    inputs.at(TensorId::q).read(row, q);
    inputs.at(TensorId::dout).read(row, dout);
    for (size_t d = 0; d < dout.size(); ++d) totals.dout_sum[d] += dout[d];
    const double norm = norm_of(dout);
    const double product = norm * norm_of(q);
    totals.dout_rows += 1;
    totals.dout_norms += norm;
    totals.dout_squares += norm * norm;
    totals.product_norms += product;
    totals.product_squares += product * product;
  }
}

double largest_magnitude(const Inputs& inputs, TensorId tensor) {
  if (!inputs.contains(tensor)) return 0;
  float largest = 0;
  for_each_row(inputs.at(tensor).shape, [&](const RowId& row) {
    float value = 0;
    inputs.at(tensor).read(row, {&value, 1});
    largest = std::max(largest, std::abs(value));
  });
  return largest;
}

void add_extremes(HeadTotals& totals, int32_t token, std::span<const float> values) {
  if (totals.lowest.empty()) {
    totals.lowest.resize(values.size());
    totals.highest.resize(values.size());
  }
  for (size_t d = 0; d < values.size(); ++d) {
    if (values[d] < totals.lowest[d].value) totals.lowest[d] = {values[d], token};
    if (values[d] > totals.highest[d].value) totals.highest[d] = {values[d], token};
  }
}

}  // namespace

InputTotals input_totals(const Case& c, const Inputs& inputs, const reference::MaskRules& mask,
                         const std::vector<RowId>& nonzero_dout_rows, ParallelFor& parallel) {
  std::vector<std::vector<RowId>> dout_rows(c.batch * c.kv_heads);
  for (const RowId& row : nonzero_dout_rows)
    dout_rows[row.batch * c.kv_heads + row.head / c.group()].push_back(row);
  const reference::Mask pairs = reference::mask_of(mask);
  const auto group_at = [&](int64_t i) { return HeadGroup{i / c.kv_heads, i % c.kv_heads}; };

  // A group's keys and its queries are a task each, and fill in different totals.
  std::vector<GroupTotals> groups(dout_rows.size());
  parallel.run(2 * std::ssize(groups), [&](int64_t task) {
    const int64_t i = task / 2;
    if (task % 2 == 0) return add_keys(groups[i], c, inputs, mask, group_at(i), parallel);
    groups[i].largest_q = largest_query(c, inputs, mask, group_at(i), parallel);
    add_douts(groups[i], c, inputs, pairs, dout_rows[i]);
  });

  InputTotals totals;
  for (int64_t i = 0; i < std::ssize(groups); ++i)
    totals.groups[group_at(i)] = std::move(groups[i]);
  if (!mask.pattern) {
    const auto distance = static_cast<double>(std::max(c.seq_len, c.query_len));
    totals.largest_bias = largest_magnitude(inputs, TensorId::sinks) +
                          largest_magnitude(inputs, TensorId::alibi_slopes) * distance;
  }
  return totals;
}

void TotalsScan::add(const RowId& row, std::span<const float> values, bool is_first_copy) {
  HeadTotals& totals = by_head_[{row.batch, row.head}];
  totals.batch = row.batch;
  totals.head = row.head;
  if (is_gradient(tensor_)) {
    add_gradient(totals, row, values, is_first_copy);
  } else {
    add_extremes(totals, static_cast<int32_t>(row.token), values);
  }
}

std::span<const float> TotalsScan::input_row(TensorId tensor, const RowId& row) {
  const InputTensor& input = inputs_.at(tensor);
  input_.resize(input.shape.dim);
  input.read(row, input_);
  return input_;
}

void TotalsScan::add_gradient(HeadTotals& totals, const RowId& row, std::span<const float> values,
                              bool is_first_copy) {
  const double norm = norm_of(values);
  if (norm == 0) return;
  double size = norm;
  if (tensor_ == TensorId::dq) size /= norm_of(input_row(TensorId::dout, row));
  if (size > totals.largest.value)
    totals.largest = {static_cast<float>(size), static_cast<int32_t>(row.token)};
  if (!is_first_copy) return;
  totals.squares += norm * norm;
  if (is_per_key(tensor_)) {
    totals.sum.resize(values.size());
    for (size_t d = 0; d < values.size(); ++d) totals.sum[d] += values[d];
  }
  if (tensor_ == TensorId::dv) return;
  const std::span<const float> input = input_row(*traits_of(tensor_).gradient_of, row);
  for (size_t d = 0; d < values.size(); ++d) {
    const double term = double{input[d]} * values[d];
    totals.product += term;
    totals.product_squares += term * term;
  }
}

std::vector<HeadTotals> TotalsScan::finish() {
  std::vector<HeadTotals> totals;
  totals.reserve(by_head_.size());
  for (auto& entry : by_head_) totals.push_back(std::move(entry.second));
  return totals;
}

}  // namespace ringbench
