// The passes of a softmax over a tile of [keys, columns]. Arrays have a value for each column.
#pragma once

#include <limits>

#include "kernels/cpu/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringbench::cpu::HWY_NAMESPACE {

// Puts -inf outside each column's interval, whatever was there.
inline void mask(const ScoreTile& tile) {
  const Matrix scores = tile.values;
  const Floats hidden = splat(-std::numeric_limits<float>::infinity());
  for (int64_t c = 0; c < scores.columns; c += kLanes) {
    const Ints first = load(&tile.columns->first[tile.first_column + c]);
    const Ints last = load(&tile.columns->last[tile.first_column + c]);
    Ints key = splat(static_cast<int32_t>(tile.first_key));
    for (int64_t r = 0; r < scores.rows; ++r, key = hn::Add(key, splat(1))) {
      const auto seen = hn::RebindMask(kFloat, hn::AndNot(hn::Lt(key, first), hn::Lt(key, last)));
      float* score = scores.row(r) + c;
      store(hn::IfThenElse(seen, load(score), hidden), score);
    }
  }
}

template <int kVectors>
HWY_INLINE void raise_max_of_strip(const Matrix scores, float* max, float* rescale) {
  Floats raised[kVectors];
  RINGBENCH_UNROLL
  for (int v = 0; v < kVectors; ++v) raised[v] = load(max + v * kLanes);
  // Rows meet in twos first, which halves the chain of dependent steps.
  for (int64_t r = 0; r < scores.rows; r += 2) {
    const float* even = scores.row(r);
    const float* odd = scores.row(std::min(r + 1, scores.rows - 1));
    RINGBENCH_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      raised[v] = hn::Max(raised[v], hn::Max(load(even + v * kLanes), load(odd + v * kLanes)));
    }
  }
  RINGBENCH_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    store(exp(hn::Sub(load(max + v * kLanes), raised[v])), rescale + v * kLanes);
    store(raised[v], max + v * kLanes);
  }
}

// Raises `max` to cover the tile. `rescale` is what that does to weights taken against the old one.
inline void raise_max(const Matrix& scores, float* max, float* rescale) {
  int64_t c = 0;
  for (; c + kStripWidth <= scores.columns; c += kStripWidth) {
    raise_max_of_strip<kStripVectors>(scores.sub_columns({c, c + kStripWidth}), max + c,
                                      rescale + c);
  }
  for (; c < scores.columns; c += kLanes) {
    raise_max_of_strip<1>(scores.sub_columns({c, c + kLanes}), max + c, rescale + c);
  }
}

// The weights of the first kVectors vectors in each of kRows rows, row after row.
template <int kRows, int kVectors>
HWY_INLINE void load_weights(const float* scores, int64_t stride, const float* shift,
                             Floats (&weights)[kRows * kVectors]) {
  RINGBENCH_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) {
    const int64_t c = i % kVectors * kLanes;
    weights[i] = hn::Sub(load(scores + i / kVectors * stride + c), load(shift + c));
  }
  exp_each(weights);
}

template <int kRows, int kVectors>
HWY_INLINE void exponentiate_rows(float* scores, int64_t stride, const float* shift,
                                  Floats (&sum)[kVectors]) {
  Floats weights[kRows * kVectors];
  load_weights<kRows, kVectors>(scores, stride, shift, weights);
  RINGBENCH_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) {
    store(weights[i], scores + i / kVectors * stride + i % kVectors * kLanes);
    sum[i % kVectors] = hn::Add(sum[i % kVectors], weights[i]);
  }
}

template <int kVectors>
HWY_INLINE void exponentiate_strip(const Matrix scores, const float* shift, float* sums) {
  constexpr int kRows = kStripVectors / kVectors;
  Floats sum[kVectors];
  RINGBENCH_UNROLL
  for (Floats& each : sum) each = splat(0.0F);
  int64_t r = 0;
  for (; r + kRows <= scores.rows; r += kRows) {
    exponentiate_rows<kRows>(scores.row(r), scores.stride, shift, sum);
  }
  for (; r < scores.rows; ++r) exponentiate_rows<1>(scores.row(r), scores.stride, shift, sum);
  RINGBENCH_UNROLL
  for (int v = 0; v < kVectors; ++v) store(sum[v], sums + v * kLanes);
}

// Replaces each score by e^(score - shift), and sums these.
inline void exponentiate(const Matrix& scores, const float* shift, float* sums) {
  int64_t c = 0;
  for (; c + kStripWidth <= scores.columns; c += kStripWidth) {
    exponentiate_strip<kStripVectors>(scores.sub_columns({c, c + kStripWidth}), shift + c,
                                      sums + c);
  }
  for (; c < scores.columns; c += kLanes) {
    exponentiate_strip<1>(scores.sub_columns({c, c + kLanes}), shift + c, sums + c);
  }
}

// Takes gradients back through the softmax: dS = P * (dP - delta), in place of dP.
inline void differentiate(const Matrix& gradients, const Matrix& weights, const float* delta) {
  const int64_t width = gradients.columns;
  for (int64_t r = 0; r < gradients.rows; ++r) {
    float* gradient = gradients.row(r);
    const float* weight = weights.row(r);
    for (int64_t c = 0; c < width; c += kLanes) {
      store(hn::Mul(load(weight + c), hn::Sub(load(gradient + c), load(delta + c))), gradient + c);
    }
  }
}

}  // namespace ringbench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
