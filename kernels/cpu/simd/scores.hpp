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

// Raises `max` to cover the tile. `rescale` is what that does to weights taken against the old one.
inline void raise_max(const Matrix& scores, float* max, float* rescale) {
  constexpr int kChains = 4;
  for (int64_t c = 0; c < scores.columns; c += kLanes) {
    const Floats old = load(max + c);
    Floats chains[kChains] = {old, old, old, old};
    int64_t r = 0;
    for (; r + kChains <= scores.rows; r += kChains) {
      RINGBENCH_UNROLL
      for (int i = 0; i < kChains; ++i) chains[i] = hn::Max(chains[i], load(scores.row(r + i) + c));
    }
    Floats raised = hn::Max(hn::Max(chains[0], chains[1]), hn::Max(chains[2], chains[3]));
    for (; r < scores.rows; ++r) raised = hn::Max(raised, load(scores.row(r) + c));
    store(raised, max + c);
    store(exp(hn::Sub(old, raised)), rescale + c);
  }
}

// Replaces each score by e^(score - shift), and sums these.
inline void exponentiate(const Matrix& tile, const float* shift, float* sums) {
  const Matrix scores = tile;
  for (int64_t c = 0; c < scores.columns; c += kLanes) {
    const Floats origin = load(shift + c);
    Floats sum = splat(0.0F);
    for (int64_t r = 0; r < scores.rows; ++r) {
      float* score = scores.row(r) + c;
      const Floats weight = exp(hn::Sub(load(score), origin));
      store(weight, score);
      sum = hn::Add(sum, weight);
    }
    store(sum, sums + c);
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
