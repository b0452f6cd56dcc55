// The bounds model a kernel that computes scores and sums in fp32, and rounds to the dtype its
// weights (P, and dS in the backward pass) and its results. They follow from the dtype and from
// magnitudes that the reference computes. Independent roundings are added in squares, so a bound is
// many standard deviations and not a worst case.
//
// The noise is the relative error that fp32 leaves in one weight. In roundings of fp32, it is the
// sum of these terms:
//
// - (4 + sqrt(head dim)) S, where S is `score_size`, which no partial sum of a score exceeds. There
//   is one rounding for each element, and four for the scale, the change of base and subtracting
//   the maximum.
// - 8 times the soft cap, for a few roundings of error in tanh.
// - (4 + 2 merges) (|LSE| + 1), since each merge rounds an LSE and the difference of two.
// - One for every 16 keys of a sum. Small terms that join a large total can all round the same way,
//   so this grows linearly. It assumes that 16 keys or more are summed before they join the total.
// - The error of the exponential.
#include "tool/verify/bounds.hpp"

#include <algorithm>
#include <array>

#include "reference/vectors.hpp"

namespace ringbench {
namespace {

// The deviation of the scores that matter to a query, which lie near its top score.
double score_noise(const Case& c, const Rounding& rounding, const reference::Softmax& query) {
  // This is the size of a score whose products have random signs.
  const double products = query.score_size / std::sqrt(c.head_dim);
  double noise = 0;
  if (rounding.scores_in_16_bits) {
    // A score is rounded as a product, and again when it is scaled. In fp32 the 16 bits are TF32's,
    // which has as many digits as fp16 and rounds q and k instead.
    const double score = 0.6 * (std::abs(query.top_score) + 2);
    if (is_narrower_than_fp32(c.dtype)) {
      noise += unit_roundoff(c.dtype) * score;
    } else {
      noise += unit_roundoff(DType::fp16) * (score + products);
    }
  }
  // int8 rounds each element by 1/254 of the largest, and e4m3 by 1/16 of itself.
  if (rounding.scores_in_int8) noise += query.score_size / 400;
  if (rounding.scores_in_e4m3) noise += products / 24;
  return noise;
}

// PyTorch's CPU kernel adds to dQ once for each 512 keys. It adds to dK and dV once for each 256
// queries of a head, or in up to 12 smaller blocks if a call has fewer than 768.
int64_t block_roundings(const Case& c, TensorId gradient, const reference::Sum& sum) {
  const auto blocks = [&](int64_t size, int64_t length) {
    return std::min(ceil_div(sum.span, size) + 1, ceil_div(length, size));
  };
  if (is_per_query(gradient)) return blocks(512, c.seq_len);
  const int64_t small_blocks = std::min<int64_t>(blocks(32, c.query_len), 12);
  return c.group() * std::max(blocks(256, c.query_len), small_blocks);
}

// How often a row is rounded before its last rounding. A term that is zero adds exactly.
int64_t running_sums_of(const Case& c, const Rounding& rounding, TensorId tensor,
                        const reference::Sum& sum) {
  int64_t roundings = rounding.hops_in_dtype;
  if (rounding.blocks_in_dtype && is_gradient(tensor)) roundings += block_roundings(c, tensor, sum);
  return std::max<int64_t>(std::min(roundings, sum.count) - 1, 0);
}

// n independent roundings have a deviation of sqrt(n / 3) roundoffs, and three deviations are
// allowed. A sum also drops what is too small to change it, which comes to as much as n / 2
// roundoffs of the part in which its terms agree.
void allow_for_running_sums(ExpectedRow& row, double roundoff, const reference::Sum& sum) {
  const auto roundings = static_cast<double>(row.running_sums);
  const double length = reference::norm(sum.value);
  const double agreeing = std::max(length - 2 * sum.terms, 0.0);
  const double deviation = roundoff * std::sqrt(roundings / 3);
  const double dropped = agreeing * std::min(roundings * roundoff / 2, 0.5);
  row.drift = deviation * row.size;
  row.bound += 3 * row.drift + dropped;
  row.bias += dropped;
  row.noise += 3 * deviation + (dropped > 0 ? dropped / row.size : 0);
}

}  // namespace

Rounding own_rounding(const Case& c) {
  return {.merges = c.ranks,
          .keys_in_a_sum = ceil_div(c.seq_len, c.ranks),
          .exp_roundings = traits_of(c.dtype).exp_roundings};
}

double weight_noise(const Case& c, const Rounding& rounding, const reference::Softmax& query) {
  double lse = 0;  // It stays 0 for a query that sees no key.
  if (std::isfinite(query.lse)) lse = std::abs(query.lse);
  const double score = (4 + std::sqrt(c.head_dim)) * query.score_size + 8 * c.softcap;
  const double merges = static_cast<double>(4 + 2 * rounding.merges) * (lse + 1);
  const double sum = static_cast<double>(std::min(query.keys_seen, rounding.keys_in_a_sum)) / 16;
  return unit_roundoff(DType::fp32) * (score + merges + sum + rounding.exp_roundings) +
         score_noise(c, rounding, query);
}

// A row of out, dq, dk or dv is a weighted sum y of vectors. With the unit roundoff u, the norm of
// its error may be
//
//   (u + noise) (2 |y| + 3 T) + underflow (3 E + sqrt(dim))
//
// - 2 |y| is one rounding of the result, and one for errors that all the weights share.
// - T is `terms`. Each weight is off by at most u, with a deviation of at most 0.58 u, so 3 u T is
//   over five deviations. It is also the floor for a row that cancels: the dq of a query with one
//   key is exactly 0, but its terms are not.
// - E is `exposure`. In fp16 a weight or a result below 2^-14 is off by up to 2^-25, whatever its
//   size. Forward weights are relative to the row's heaviest, and those that vanish all err one
//   way, so their E is a plain sum.
//
// The gradients have further terms, which the reference includes in T and E:
//
// - dS = P (dP - delta), and kernels take delta = dout . out from the rounded output. So in T the
//   factor dP - delta is joined by `delta_terms`. All of a query's keys share that error, so dq
//   also gets it times |sum of P scale k|. What underflows in the output moves delta too, and so is
//   part of the E of dq and dk.
// - dk and dv take the mean of their queries' noise, weighted by what each query adds.
//
// expected_layer.cpp carries T and E through the layer's projections.
ExpectedRow expected_row(const Case& c, const Rounding& rounding, TensorId tensor,
                         const reference::Sum& sum, double noise) {
  const double roundoff = unit_roundoff(c.dtype);
  const double length = reference::norm(sum.value);
  // The row's own elements can underflow too, in each running sum, unless it is an empty sum.
  double own_elements = 0;
  const int64_t running_sums = running_sums_of(c, rounding, tensor, sum);
  if (sum.exposure > 0)
    own_elements = std::sqrt(sum.value.size()) * (1 + 2 * std::sqrt(running_sums));
  const double underflow = traits_of(c.dtype).underflow * (3 * sum.exposure + own_elements);

  ExpectedRow row{.value = sum.value, .size = std::max(length, sum.terms), .noise = noise};
  // dout . v is summed in fp32, and keeps that error however far it cancels.
  const double cancelled = 2 * unit_roundoff(DType::fp32) * sum.products;
  row.bound = std::max((roundoff + noise) * (2 * length + 3 * sum.terms), cancelled) + underflow;
  // 2.5 roundoffs are 1% in bf16. PyTorch's right gradients on a real model lean by up to 0.45%.
  row.bias = reference::norm(std::array{2.5 * roundoff * length, noise * row.size}) + underflow;
  row.deviation =
      kDeviationOfBound * (std::max((roundoff + noise) * row.size, cancelled / 3) + underflow);
  row.shared = kDeviationOfBound * roundoff * sum.from_delta;
  // A key is quantised once for all the queries that see it, and a query for all its keys.
  if (rounding.scores_in_int8) row.shared += row.deviation;
  row.underflow = underflow;
  row.terms = sum.count;
  row.running_sums = running_sums;
  allow_for_running_sums(row, roundoff, sum);
  if (tensor == TensorId::dsinks) row.bound += unit_roundoff(rounding.dsinks_saved_as) * length;
  return row;
}

ExpectedRow expected_lse(const Case& c, const Rounding& rounding, const reference::Softmax& query) {
  // A row's bound multiplies the noise by several deviations, and this one must do so itself.
  const double lse = query.lse;
  double noise = weight_noise(c, rounding, query) + 3 * score_noise(c, rounding, query);
  if (is_narrower_than_fp32(rounding.lse_saved_as) && std::isfinite(lse))
    noise += unit_roundoff(rounding.lse_saved_as) * std::abs(lse);
  return {.value = {lse},
          .size = 1,
          .bound = noise,
          .noise = noise,
          .deviation = kDeviationOfBound * noise};
}

double row_error(std::span<const float> actual, const ExpectedRow& expected) {
  double squares = 0;
  for (size_t d = 0; d < actual.size(); ++d) {
    if (actual[d] == expected.value[d]) continue;  // The same infinity is no error.
    squares += reference::square(actual[d] - expected.value[d]);
  }
  if (std::isnan(squares)) return INFINITY;
  return std::sqrt(squares);
}

}  // namespace ringbench
