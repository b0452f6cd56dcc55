// Makes the factors of a bf16 dot instruction, whose words each hold two neighbours in depth.
//
// Besides what product.hpp asks of it, a Step for pairs rounds two vectors to one of bf16 in two
// orders: `along(first, second)` puts one after the other, and `down(even, odd)` interleaves them.
#pragma once

#include "kernels/cpu/simd/convert.hpp"
#include "kernels/cpu/simd/scores.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringbench::cpu::HWY_NAMESPACE {

template <class Step>
void pair_along(const Matrix& source_view, const Matrix& target_view) {
  const Matrix source = source_view;
  const Matrix target = target_view;
  for (int64_t r = 0; r < source.rows; ++r) {
    const float* values = source.row(r);
    float* pairs = target.row(r);
    int64_t c = 0;
    for (; c + kLanes < source.columns; c += 2 * kLanes) {
      store(Step::along(load(values + c), load(values + c + kLanes)), pairs + c / 2);
    }
    if (c < source.columns) store(Step::along(load(values + c), splat(0.0F)), pairs + c / 2);
  }
}

template <class Step>
void pair_down(const Matrix& source_view, const Matrix& target_view) {
  const Matrix source = source_view;
  const Matrix target = target_view;
  for (int64_t r = 0; r < source.rows; r += 2) {
    const bool has_odd = r + 1 < source.rows;
    for (int64_t c = 0; c < source.columns; c += kLanes) {
      const Floats odd = has_odd ? load(source.row(r + 1) + c) : splat(0.0F);
      store(Step::down(load(source.row(r) + c), odd), target.row(r / 2) + c);
    }
  }
}

inline void gather_down(const RowList& list, const Matrix& target_view) {
  static constexpr uint16_t kZeros[kMaxHeadDim] = {};
  const RowList rows = list;
  const Matrix target = target_view;
  for (int64_t r = 0; r < rows.count; r += 2) {
    const uint16_t* halves[2];
    RINGBENCH_UNROLL
    for (int i = 0; i < 2; ++i) {
      prefetch_row(rows, r + i + kRowsAhead);
      const char* start = r + i < rows.count ? rows.starts[r + i] : nullptr;
      halves[i] = start != nullptr ? reinterpret_cast<const uint16_t*>(start) : kZeros;
    }
    for (int64_t c = 0; c < rows.dim; c += kLanes) {
      const Words even = hn::PromoteTo(kWord, hn::LoadU(kHalfWord, halves[0] + c));
      store(as_floats(hn::Or(even, as_words(load_bf16(halves[1] + c)))), target.row(r / 2) + c);
    }
  }
}

template <class Step, int kVectors>
HWY_INLINE void exponentiate_strip_down(const Matrix scores, const float* shift, float* sums) {
  Floats sum[kVectors];
  RINGBENCH_UNROLL
  for (Floats& each : sum) each = splat(0.0F);
  for (int64_t r = 0; r < scores.rows / 2; ++r) {
    Floats weights[2 * kVectors];
    load_weights<2, kVectors>(scores.row(2 * r), scores.stride, shift, weights);
    RINGBENCH_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      sum[v] = hn::Add(sum[v], hn::Add(weights[v], weights[kVectors + v]));
      store(Step::down(weights[v], weights[kVectors + v]), scores.row(r) + v * kLanes);
    }
  }
  if (scores.rows % 2 != 0) {
    Floats weights[kVectors];
    load_weights<1, kVectors>(scores.row(scores.rows - 1), 0, shift, weights);
    RINGBENCH_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      sum[v] = hn::Add(sum[v], weights[v]);
      store(Step::down(weights[v], splat(0.0F)), scores.row(scores.rows / 2) + v * kLanes);
    }
  }
  RINGBENCH_UNROLL
  for (int v = 0; v < kVectors; ++v) store(sum[v], sums + v * kLanes);
}

template <class Step>
void exponentiate_down(const Matrix& scores, const float* shift, float* sums) {
  int64_t c = 0;
  for (; c + kStripWidth <= scores.columns; c += kStripWidth) {
    exponentiate_strip_down<Step, kStripVectors>(scores.sub_columns({c, c + kStripWidth}),
                                                 shift + c, sums + c);
  }
  for (; c < scores.columns; c += kLanes) {
    exponentiate_strip_down<Step, 1>(scores.sub_columns({c, c + kLanes}), shift + c, sums + c);
  }
}

// Takes one or two rows of kVectors vectors. Zeros stand in for a missing partner.
template <class Step, int kRows, int kVectors>
HWY_INLINE void differentiate_part(const BackwardTile& tile, int64_t row, int64_t column) {
  const Floats zero = splat(0.0F);
  Floats weights[kRows * kVectors];
  Floats gradients[kRows * kVectors];
  load_weights<kRows, kVectors>(tile.scores.row(row) + column, tile.scores.stride,
                                tile.lse + column, weights);
  RINGBENCH_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) {
    const int64_t c = column + i % kVectors * kLanes;
    const Floats gradient = load(tile.gradients.row(row + i / kVectors) + c);
    gradients[i] = hn::Mul(weights[i], hn::Sub(gradient, load(tile.delta + c)));
  }
  RINGBENCH_UNROLL
  for (int i = 0; i < kRows * kVectors; i += std::min(kVectors, 2)) {
    const int64_t r = row + i / kVectors;
    const int64_t word = (column + i % kVectors * kLanes) / 2;
    store(Step::along(weights[i], kVectors > 1 ? weights[i + 1] : zero),
          tile.weights_along.row(r) + word);
    store(Step::along(gradients[i], kVectors > 1 ? gradients[i + 1] : zero),
          tile.gradients_along.row(r) + word);
  }
  RINGBENCH_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    store(Step::down(gradients[v], kRows > 1 ? gradients[kVectors + v] : zero),
          tile.gradients.row(row / 2) + column + v * kLanes);
  }
}

template <class Step, int kRows>
HWY_INLINE void differentiate_rows(const BackwardTile& tile, int64_t row) {
  const int64_t width = tile.scores.columns;
  int64_t c = 0;
  for (; c + 4 * kLanes <= width; c += 4 * kLanes) differentiate_part<Step, kRows, 4>(tile, row, c);
  for (; c + 2 * kLanes <= width; c += 2 * kLanes) differentiate_part<Step, kRows, 2>(tile, row, c);
  if (c < width) differentiate_part<Step, kRows, 1>(tile, row, c);
}

template <class Step>
void differentiate_to_pairs(const BackwardTile& tile_view) {
  const BackwardTile tile = tile_view;
  int64_t r = 0;
  for (; r + 1 < tile.scores.rows; r += 2) differentiate_rows<Step, 2>(tile, r);
  if (r < tile.scores.rows) differentiate_rows<Step, 1>(tile, r);
}

}  // namespace ringbench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
