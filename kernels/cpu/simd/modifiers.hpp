// Soft cap, ALiBi and dropout. Each is a pass of its own over a tile that is still in the cache, so
// plain attention pays nothing for them.
#pragma once

#include "kernels/cpu/simd/vector.hpp"
#include "kernels/random.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringbench::cpu::HWY_NAMESPACE {

// `derivatives`, unless it is null, gets the slope of the cap at each score.
inline void cap(const Matrix& scores, float softcap, const Matrix& derivatives) {
  const Floats limit = splat(softcap);
  const Floats inverse = splat(1.0F / softcap);
  for (int64_t r = 0; r < scores.rows; ++r) {
    for (int64_t c = 0; c < scores.columns; c += kLanes) {
      float* score = scores.row(r) + c;
      const Floats share = tanh(hn::Mul(load(score), inverse));
      store(hn::Mul(share, limit), score);
      if (derivatives.data != nullptr) {
        store(hn::NegMulAdd(share, share, splat(1.0F)), derivatives.row(r) + c);
      }
    }
  }
}

// Takes gradients back through the cap.
inline void chain(const Matrix& gradients, const Matrix& derivatives) {
  for (int64_t r = 0; r < gradients.rows; ++r) {
    for (int64_t c = 0; c < gradients.columns; c += kLanes) {
      float* gradient = gradients.row(r) + c;
      store(hn::Mul(load(gradient), load(derivatives.row(r) + c)), gradient);
    }
  }
}

inline void add_alibi(const ScoreTile& tile, const Modifiers& modifiers) {
  const Matrix scores = tile.values;
  const int32_t* key_positions = modifiers.key_positions + tile.first_key;
  for (int64_t c = 0; c < scores.columns; c += kLanes) {
    const Ints position = load(&tile.columns->position[tile.first_column + c]);
    const Floats slope = load(&tile.columns->slope[tile.first_column + c]);
    for (int64_t r = 0; r < scores.rows; ++r) {
      const Ints distance = hn::Abs(hn::Sub(position, splat(key_positions[r])));
      float* score = scores.row(r) + c;
      store(hn::NegMulAdd(slope, hn::ConvertTo(kFloat, distance), load(score)), score);
    }
  }
}

// Zeroes the pairs that dropout_keeps rejects, and multiplies the rest by the gain.
inline void drop(const ScoreTile& tile, const Modifiers& modifiers) {
  const Matrix values = tile.values;
  const int32_t* key_positions = modifiers.key_positions + tile.first_key;
  const Words threshold = splat(modifiers.dropout.threshold);
  const Floats gain = splat(modifiers.dropout.gain);
  for (int64_t c = 0; c < values.columns; c += kLanes) {
    const Words query = load(&tile.columns->dropout_word[tile.first_column + c]);
    for (int64_t r = 0; r < values.rows; ++r) {
      const uint32_t key = static_cast<uint32_t>(key_positions[r]) * kDropoutMultipliers[0];
      Words x = hn::Xor(query, splat(key));
      x = hn::Mul(hn::Xor(x, hn::ShiftRight<16>(x)), splat(kDropoutMultipliers[1]));
      x = hn::Mul(hn::Xor(x, hn::ShiftRight<15>(x)), splat(kDropoutMultipliers[2]));
      const auto dropped = hn::RebindMask(kFloat, hn::Lt(x, threshold));
      float* value = values.row(r) + c;
      store(hn::IfThenZeroElse(dropped, hn::Mul(load(value), gain)), value);
    }
  }
}

}  // namespace ringbench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
