#include "tool/verify/expected_layer.hpp"

#include "reference/layer.hpp"
#include "tool/verify/bounds.hpp"
#include "tool/verify/run_reference.hpp"

namespace ringbench {
namespace {

using reference::Sum;
using reference::Vector;

Vector row_of(const InputTensor& input, int64_t batch, int64_t token) {
  std::vector<float> values(input.shape.dim);
  input.read({batch, token, 0}, values);
  return {values.begin(), values.end()};
}

std::vector<Vector> matrix_of(const InputTensor& input) {
  std::vector<Vector> rows(input.shape.rows);
  for (size_t i = 0; i < rows.size(); ++i) rows[i] = row_of(input, 0, i);
  return rows;
}

reference::Layer layer_of(const Case& c, const Inputs& inputs) {
  return {.heads = c.heads,
          .kv_heads = c.kv_heads,
          .head_dim = c.head_dim,
          .epsilon = Layer::kEpsilon,
          .rotary_base = c.layer.rotary ? Layer::kRotaryBase : 0,
          .gain = row_of(inputs.at(TensorId::norm_gain), 0, 0),
          .w_qkv = matrix_of(inputs.at(TensorId::w_qkv)),
          .w_out = matrix_of(inputs.at(TensorId::w_out)),
          .store = [dtype = c.dtype](double x) { return round_to(dtype, static_cast<float>(x)); }};
}

std::vector<RowId> with_heads(const std::vector<RowId>& tokens, int64_t heads) {
  std::vector<RowId> rows;
  for (const RowId& token : tokens) {
    for (int64_t head = 0; head < heads; ++head) rows.push_back({token.batch, token.token, head});
  }
  return rows;
}

// Projects the tokens into the q, k, v and dout of the attention inside the layer.
class Activations {
 public:
  Activations(const Case& c, const reference::Layer& layer, const Inputs& inputs,
              std::vector<RowId> tokens, ParallelFor& parallel)
      : c_(c),
        layer_(layer),
        x_(inputs.at(TensorId::x)),
        tokens_(std::move(tokens)),
        q_(tokens_.size()),
        dout_(tokens_.size()) {
    const int64_t kv_width = c.kv_heads * (c.head_dim + c.value_dim);
    if (c.batch * c.seq_len * kv_width <= kMostElementsKept) kv_.resize(c.batch * c.seq_len);
    parallel.run(std::ssize(kv_), [&](int64_t i) {
      const Vector kv = project(i / c.seq_len, i % c.seq_len, q_width(), kv_width);
      kv_[i].assign(kv.begin(), kv.end());
    });
    parallel.run(std::ssize(tokens_), [&](int64_t i) {
      const auto [b, token, head] = tokens_[i];
      q_[i] = project(b, token, 0, q_width());
      if (c.backward)
        dout_[i] = project_output_backward(layer, row_of(inputs.at(TensorId::dout), b, token));
    });
  }

  size_t index_of(int64_t batch, int64_t token) const {
    return std::ranges::lower_bound(tokens_, RowId{batch, token, 0}) - tokens_.begin();
  }

  void set_readers(reference::Attention& attention, const ParallelFor& parallel) const {
    const auto of_query = [this](const std::vector<Vector>& table) {
      return [this, &table](const reference::Row& row, std::span<double> values) {
        const Vector& token = table[index_of(row.batch, row.token)];
        std::copy_n(token.begin() + row.head * values.size(), values.size(), values.begin());
      };
    };
    const auto of_key = [this, &parallel](int64_t first) {
      return [this, &parallel, first](const reference::Row& row, std::span<double> values) {
        parallel.checkpoint();
        const int64_t size = std::ssize(values);
        const int64_t at = first + row.head * size;
        if (kv_.empty()) {
          std::ranges::copy(project(row.batch, row.token, q_width() + at, size), values.begin());
        } else {
          std::copy_n(kv_[row.batch * c_.seq_len + row.token].begin() + at, size, values.begin());
        }
      };
    };
    attention.q = of_query(q_);
    attention.k = of_key(0);
    attention.v = of_key(c_.kv_heads * c_.head_dim);
    if (c_.backward) attention.dout = of_query(dout_);
  }

 private:
  // Keys and values are kept in fp32 up to this size. Beyond it, each read projects them again.
  static constexpr int64_t kMostElementsKept = 64 << 20;

  int64_t q_width() const { return c_.heads * c_.head_dim; }
  Vector project(int64_t batch, int64_t token, int64_t first, int64_t count) const {
    return project_token(layer_, row_of(x_, batch, token), token, first, first + count);
  }

  const Case& c_;
  const reference::Layer& layer_;
  const InputTensor& x_;
  std::vector<RowId> tokens_;  // The queries of these tokens are needed.
  std::vector<Vector> q_, dout_;
  std::vector<std::vector<float>> kv_;  // It holds every token, or none.
};

// The attention inside the layer. The rows are in the order in which they were asked for.
struct InnerRows {
  std::vector<reference::Query> queries;
  std::vector<reference::Key> keys;
};

// `queries` must hold every row whose dout is not zero.
InnerRows inner_rows(const Case& c, const reference::Attention& attention,
                     const std::vector<RowId>& queries, const std::vector<RowId>& keys,
                     ParallelFor& parallel) {
  InnerRows rows;
  rows.queries.resize(queries.size());
  rows.keys.resize(keys.size());
  std::vector<RowTask> tasks = query_tasks(c, queries, parallel.threads());
  parallel.run(std::ssize(tasks), [&](int64_t t) {
    std::vector<reference::Query> answers = reference::attend(attention, tasks[t].rows);
    if (c.backward) reference::add_query_gradients(attention, answers);
    for (size_t n = 0; n < answers.size(); ++n)
      rows.queries[tasks[t].indices[n]] = std::move(answers[n]);
  });
  std::map<HeadGroup, std::vector<const reference::Softmax*>> by_group;
  for (size_t i = 0; i < queries.size(); ++i)
    by_group[group_of_query(c, queries[i])].push_back(&rows.queries[i].softmax);
  tasks = key_tasks(keys, parallel.threads());
  for (const RowTask& task : tasks) by_group.try_emplace(task.group);
  parallel.run(std::ssize(tasks), [&](int64_t t) {
    std::vector<reference::Key> answers =
        reference::key_gradients(attention, tasks[t].rows, by_group.at(tasks[t].group));
    for (size_t n = 0; n < answers.size(); ++n)
      rows.keys[tasks[t].indices[n]] = std::move(answers[n]);
  });
  return rows;
}

}  // namespace

Expected expected_of_layer(const Case& c, const Sample& sample, const Inputs& inputs,
                           ParallelFor& parallel) {
  const reference::Layer layer = layer_of(c, inputs);
  const Activations activations(c, layer, inputs, sample.queries, parallel);
  reference::Attention attention =
      reference_attention(c, inputs, reference::mask_of(mask_rules_of(c)), parallel);
  activations.set_readers(attention, parallel);
  const InnerRows exact = inner_rows(c, attention, with_heads(sample.queries, c.heads),
                                     with_heads(sample.keys, c.kv_heads), parallel);

  // The reference and the layer may round a value near a tie in opposite directions, which counts
  // as one more rounding. In q or k, that moves one product of a score by the same relative amount.
  const Rounding rounding = own_rounding(c);
  double product = 0;
  double noise = 0;
  for (const reference::Query& query : exact.queries) {
    product = std::max(product, query.softmax.score_size / static_cast<double>(c.head_dim));
    noise = std::max(noise, weight_noise(c, rounding, query.softmax));
  }
  noise += unit_roundoff(c.dtype) * std::max(1.0, product);
  Expected expected;
  std::vector<ExpectedRow>& out = expected[TensorId::out];
  out.resize(sample.queries.size());
  parallel.run(std::ssize(out), [&](int64_t i) {
    std::vector<Sum> heads(c.heads);
    for (int64_t h = 0; h < c.heads; ++h) heads[h] = exact.queries[i * c.heads + h].out;
    out[i] = expected_row(c, rounding, TensorId::out, project_output(layer, heads), noise);
  });
  if (!c.backward) return expected;

  std::vector<ExpectedRow>& dx = expected[TensorId::dx];
  dx.resize(sample.keys.size());
  parallel.run(std::ssize(dx), [&](int64_t i) {
    const auto [b, token, head] = sample.keys[i];
    std::vector<Sum> heads(c.heads, {Vector(c.head_dim)});  // dq is zero where dout is.
    if (std::ranges::binary_search(sample.queries, sample.keys[i])) {
      const size_t query = activations.index_of(b, token);
      for (int64_t h = 0; h < c.heads; ++h) heads[h] = exact.queries[query * c.heads + h].dq;
    }
    for (const auto gradient : {&reference::Key::dk, &reference::Key::dv}) {
      for (int64_t h = 0; h < c.kv_heads; ++h)
        heads.push_back(exact.keys[i * c.kv_heads + h].*gradient);
    }
    const Sum sum =
        project_token_backward(layer, row_of(inputs.at(TensorId::x), b, token), token, heads);
    dx[i] = expected_row(c, rounding, TensorId::dx, sum, noise);
  });
  return expected;
}

}  // namespace ringbench
