#include <algorithm>

#include "kernels/random.hpp"
#include "tests/support/checks.hpp"

namespace ringbench::test {
namespace {

constexpr double kStepError = 0x1p-22;  // of an fp32 exp, log or tanh and the step that uses it

// Every row of K or V, widened once and scaled.
class KeyRows {
 public:
  explicit KeyRows(const Tensor& tensor, const float* scales = nullptr) : shape_(tensor.shape) {
    rows_.resize(shape_.batch * shape_.heads * shape_.rows);
    for_each_row(shape_, [&](int64_t b, int64_t r, int64_t h) {
      std::vector<double>& row = rows_[place(shape_, b, r, h)] = row_values(tensor, b, r, h);
      if (scales == nullptr) return;
      for (double& value : row) value *= scales[h];
    });
  }
  const std::vector<double>& operator[](int64_t index) const { return rows_[index]; }

 private:
  Shape shape_;
  std::vector<std::vector<double>> rows_;
};

struct Pair {
  int64_t key;  // its place in KeyRows
  Bounded score;
  Bounded cap_derivative{1, 0};
  double gain = 1;  // dropout's
};

std::vector<Pair> pairs_of(const Block& block, const KeyRows& keys, int64_t b, int64_t r,
                           int64_t h) {
  const Modifiers& modifiers = block.modifiers;
  const int64_t query = b * block.q.shape.rows + r;
  const std::vector<double> q = row_values(block.q, b, r, h);
  std::vector<Pair> pairs;
  for (int64_t j = block.intervals[query].first; j < block.intervals[query].last; ++j) {
    Pair& pair = pairs.emplace_back();
    pair.key = place(block.k.shape, b, j, block.heads.kv_head(h));
    const Bounded product = dot(q, keys[pair.key]);
    auto& [score, error] = pair.score;
    score = block.scale * product.value;
    error = std::abs(block.scale) * product.bound;
    if (modifiers.softcap != 0) {
      const double share = std::tanh(score / modifiers.softcap);
      score = modifiers.softcap * share;
      error += kStepError * std::abs(score);
      pair.cap_derivative = {1 - share * share, 2 * error / modifiers.softcap + kStepError};
    }
    if (modifiers.slopes != nullptr) {
      score -= static_cast<double>(modifiers.slopes[b * block.q.shape.heads + h]) *
               std::abs(modifiers.query_positions[query] - modifiers.key_positions[j]);
    }
    error += kStepError * (std::abs(score) + 1);
    if (const Dropout& dropout = modifiers.dropout; dropout.threshold != 0) {
      const auto word = static_cast<uint32_t>(
          row_key(dropout.key, b, modifiers.query_positions[query], block.heads.first + h));
      pair.gain =
          dropout_keeps(word, modifiers.key_positions[j], dropout.threshold) ? dropout.gain : 0;
    }
  }
  return pairs;
}

// Of the pairs' scores and some exact logits.
Bounded log_sum_exp(const std::vector<Pair>& pairs, const std::vector<double>& logits) {
  std::vector<Bounded> terms;
  terms.reserve(pairs.size() + logits.size());
  for (const Pair& pair : pairs) terms.push_back(pair.score);
  for (const double logit : logits) terms.push_back({logit, 0});
  double max = kEmptyLse;
  for (const Bounded& term : terms) max = std::max(max, term.value);
  if (max == kEmptyLse) return {max, 0};
  double sum = 0;
  double error = 0;
  for (const Bounded& term : terms) {
    sum += std::exp(term.value - max);
    error += std::exp(term.value - max) * term.bound;
  }
  const double lse = max + std::log(sum);
  return {lse, error / sum + sum_error(std::ssize(terms)) +
                   kStepError * (std::abs(max) + std::abs(lse))};
}

// The error of rounding a factor of a product to the dtype.
double rounding(DType dtype, double factor) {
  return unit_roundoff(dtype) * std::abs(factor) + least_error(dtype);
}

// sums += factor * row
void accumulate(std::vector<Bounded>& sums, Bounded factor, const std::vector<double>& row) {
  for (size_t d = 0; d < row.size(); ++d) {
    sums[d].value += factor.value * row[d];
    sums[d].bound += factor.bound * std::abs(row[d]);
  }
}

void expect_forward(Trial& trial, const Attend& attend) {
  const Block& block = attend.block;
  const KeyRows keys(block.k, block.k_scales);
  const KeyRows values(block.v, block.v_scales);
  for_each_row(block.q.shape, [&](int64_t b, int64_t r, int64_t h) {
    const int64_t index = place(block.q.shape, b, r, h);
    const std::vector<Pair> pairs = pairs_of(block, keys, b, r, h);
    const double prior_lse = attend.prior.lse != nullptr ? attend.prior.lse[index] : kEmptyLse;
    const Bounded lse =
        log_sum_exp(pairs, {prior_lse, attend.sinks != nullptr ? attend.sinks[h] : kEmptyLse});

    std::vector<Bounded> out(block.v.shape.dim);
    for (const Pair& pair : pairs) {
      const double weight = pair.gain * std::exp(pair.score.value - lse.value);
      const double error = weight * (pair.score.bound + lse.bound) +
                           pair.gain * rounding(block.q.dtype, weight / std::max(pair.gain, 1.0));
      accumulate(out, {weight, error}, values[pair.key]);
    }
    if (prior_lse != kEmptyLse) {
      const double weight = std::exp(prior_lse - lse.value);
      accumulate(out,
                 {weight, weight * (lse.bound + kStepError * std::abs(prior_lse)) +
                              least_error(DType::fp32)},
                 row_values(attend.prior.out, b, r, h));
    }
    trial.expect_row("out", attend.result.out, b, r, h, out);
    trial.expect_float("lse", attend.result.lse, index, lse);
  });
}

Shape output_shape(const AttentionCase& c) { return {c.batch, c.queries, c.heads, c.value_dim}; }

// A fifth of its rows are empty.
State make_prior(Trial& trial, const AttentionCase& c) {
  const State prior{trial.normal(DType::fp32, output_shape(c), c.layout),
                    trial.blank_floats(c.batch * c.heads * c.queries)};
  for_each_row(prior.out.shape, [&](int64_t b, int64_t r, int64_t h) {
    const bool empty = trial.random.one_in(5);
    prior.lse[place(prior.out.shape, b, r, h)] = empty ? kEmptyLse : 3 + trial.random.normal(3);
    if (empty) fill_row(prior.out, b, r, h, 0);
  });
  return prior;
}

Attend make_attend(Trial& trial, const AttentionCase& c) {
  Attend attend{make_block(trial, c).block};
  if (c.prior != Prior::none) attend.prior = make_prior(trial, c);
  attend.result = attend.prior;
  if (c.prior != Prior::in_place) {
    attend.result = {trial.blank(c.fp32_result ? DType::fp32 : c.dtype, output_shape(c), c.layout),
                     trial.blank_floats(c.batch * c.heads * c.queries)};
  }
  if (c.sinks) {
    std::vector<float> sinks(c.heads);
    for (float& sink : sinks) sink = 2 + trial.random.normal(2);
    attend.sinks = trial.array(sinks);
  }
  expect_forward(trial, attend);
  return attend;
}

// What an fp32 gradient holds now, to which the kernel adds `terms` terms.
class Gradient {
 public:
  Gradient(const Tensor& tensor, int64_t terms) : tensor_(tensor), error_(sum_error(terms)) {
    const Shape& shape = tensor.shape;
    rows_.resize(shape.batch * shape.heads * shape.rows, std::vector<Bounded>(shape.dim));
    for_each_row(shape, [&](int64_t b, int64_t r, int64_t h) {
      add(place(shape, b, r, h), {1, 0}, row_values(tensor, b, r, h));
    });
  }

  void add(int64_t index, Bounded factor, const std::vector<double>& row) {
    accumulate(rows_[index], {factor.value, factor.bound + error_ * std::abs(factor.value)}, row);
  }

  void expect(Trial& trial, const char* name) const {
    for_each_row(tensor_.shape, [&](int64_t b, int64_t r, int64_t h) {
      trial.expect_row(name, tensor_, b, r, h, rows_[place(tensor_.shape, b, r, h)]);
    });
  }

 private:
  Tensor tensor_;
  double error_;
  std::vector<std::vector<Bounded>> rows_;
};

// Also chooses each row's LSE and delta, as if the sequence had more keys than the block.
void expect_backward(Trial& trial, const AttendBackward& backward, float* lses, float* deltas) {
  const Block& block = backward.block;
  const DType dtype = block.q.dtype;
  const KeyRows keys(block.k);
  const KeyRows values(block.v);
  Gradient dq(backward.dq, block.k.shape.rows);
  Gradient dk(backward.dk, block.q.shape.rows * block.heads.group);
  Gradient dv(backward.dv, block.q.shape.rows * block.heads.group);
  for_each_row(block.q.shape, [&](int64_t b, int64_t r, int64_t h) {
    const int64_t index = place(block.q.shape, b, r, h);
    const std::vector<Pair> pairs = pairs_of(block, keys, b, r, h);
    const double lse = lses[index] = log_sum_exp(pairs, {}).value + std::abs(trial.random.normal());
    const double delta = deltas[index] = pairs.empty() ? NAN : trial.random.normal();
    if (pairs.empty()) fill_row(backward.dout, b, r, h, NAN);
    const std::vector<double> q = row_values(block.q, b, r, h);
    const std::vector<double> dout = row_values(backward.dout, b, r, h);
    for (const Pair& pair : pairs) {
      const double p = std::exp(pair.score.value - lse);
      const double p_error =
          p * (pair.score.bound + kStepError * std::abs(lse)) + least_error(DType::fp32);
      dv.add(pair.key, {pair.gain * p, pair.gain * (p_error + rounding(dtype, p))}, dout);

      const Bounded dp = dot(dout, values[pair.key]);
      const double slack = pair.gain * dp.value - delta;
      const double ds = p * slack * pair.cap_derivative.value;
      const double ds_error = (p_error + p * pair.cap_derivative.bound) * std::abs(slack) +
                              p * pair.gain * dp.bound + rounding(dtype, ds);
      const Bounded scaled{block.scale * ds, std::abs(block.scale) * ds_error};
      dq.add(index, scaled, keys[pair.key]);
      dk.add(pair.key, scaled, q);
    }
  });
  dq.expect(trial, "dq");
  dk.expect(trial, "dk");
  dv.expect(trial, "dv");
}

std::string with_case(const std::string& failure, const AttentionCase& c) {
  return failure.empty() ? failure : failure + " (" + describe(c) + ")";
}

}  // namespace

Bounded dot(const std::vector<double>& left, const std::vector<double>& right) {
  double sum = 0;
  double magnitude = 0;
  for (size_t i = 0; i < left.size(); ++i) {
    sum += left[i] * right[i];
    magnitude += std::abs(left[i] * right[i]);
  }
  return {sum, magnitude * sum_error(std::ssize(left))};
}

std::string check_attend(const AttentionCase& c, const Runner& run) {
  Trial trial(c.seed);
  Attend attend = make_attend(trial, c);
  if (c.page_size != 0) attend.block = with_pages(trial, attend.block, c.page_size, c.layout);
  return with_case(trial.judge(attend, run), c);
}

std::string check_every_fp8_code(DType dtype, int64_t queries, int64_t dim, const Runner& run) {
  constexpr int64_t kCodes = 256;
  const AttentionCase c{.dtype = dtype,
                        .batch = kCodes,
                        .queries = queries,
                        .dim = dim,
                        .value_dim = dim,
                        .fp8 = true};
  Trial trial(c.seed);
  Attend attend{.block = make_block(trial, c).block,
                .result = {trial.blank(DType::fp32, output_shape(c), c.layout),
                           trial.blank_floats(kCodes * queries)}};
  Block& block = attend.block;
  block.scale = 1;
  block.k_scales = block.v_scales = trial.array<float>({1});
  // A key's one code becomes the LSE, and the output is the row of values. Neighbouring codes are
  // at least 2^-9 and a sixteenth apart, which is far more than the bounds.
  for_each_row(block.q.shape, [&](int64_t b, int64_t r, int64_t h) {
    fill_row(block.q, b, r, h, 1);
    fill_row(block.k, b, 0, h, 0);
    static_cast<uint8_t*>(block.k.row(b, 0, h))[b % dim] = b;
    for (int64_t d = 0; d < dim; ++d) static_cast<uint8_t*>(block.v.row(b, 0, h))[d] = b + d;
    const double score = from_e4m3(b);
    const std::vector<double> values = row_values(block.v, b, 0, h);
    std::vector<Bounded> out;
    out.reserve(dim);
    for (const double value : values) {
      out.push_back({std::isnan(score) ? score : value, 0x1p-12 * std::abs(value)});
    }
    trial.expect_row("out", attend.result.out, b, r, h, out);
    trial.expect_float("lse", attend.result.lse, place(block.q.shape, b, r, h),
                       {score, 4 * kStepError * (1 + std::abs(score))});
  });
  return with_case(trial.judge(attend, run), c);
}

std::string check_attend_naively(const AttentionCase& c, const Runner& run) {
  Trial trial(c.seed);
  AttentionCase plain = c;
  plain.prior = Prior::none;
  return with_case(trial.judge(AttendNaively{make_attend(trial, plain)}, run), plain);
}

std::string check_attend_backward(const AttentionCase& drawn, const Runner& run) {
  AttentionCase c = drawn;
  c.fp8 = c.latent = false;
  Trial trial(c.seed);
  const auto [block, transposed] = make_block(trial, c);
  float* lse = trial.blank_floats(c.batch * c.heads * c.queries);
  float* delta = trial.blank_floats(c.batch * c.heads * c.queries);
  const auto gradient = [&](const Tensor& of) {
    return trial.normal(DType::fp32, of.shape, c.layout, 0.1F);
  };
  const AttendBackward backward{block,
                                transposed,
                                trial.normal(c.dtype, output_shape(c), c.layout),
                                lse,
                                delta,
                                gradient(block.q),
                                gradient(block.k),
                                gradient(block.v)};
  expect_backward(trial, backward, lse, delta);
  return with_case(trial.judge(backward, run), c);
}

}  // namespace ringbench::test
