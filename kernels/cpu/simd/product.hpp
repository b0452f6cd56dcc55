// The one matrix product, which forward, backward and the projections all spend their time in.
//
// A Step is a multiply-add instruction: `apply(left, right, sum)`, and the FLOPs it does per lane.
#pragma once

#include "kernels/cpu/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringbench::cpu::HWY_NAMESPACE {

struct FloatStep {
  static constexpr int kFlops = 2;
  static HWY_INLINE Floats apply(Floats left, Floats right, Floats sum) {
    return hn::MulAdd(left, right, sum);
  }
};

// Holds kRows x kVectors sums in registers over the whole depth. A step of depth loads kVectors
// vectors of the right factor and broadcasts kRows words of the left.
template <class Step, int kRows, int kVectors>
HWY_INLINE void sum_tile(const LeftFactor& left, const Matrix& right,
                         Floats (&sums)[kRows][kVectors]) {
  RINGBENCH_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = splat(0.0F);
  const float* words = left.data;
  const float* row = right.data;
#pragma GCC unroll 2
  for (int64_t steps = right.rows; steps > 0; --steps) {
    Floats vectors[kVectors];
    RINGBENCH_UNROLL
    for (int v = 0; v < kVectors; ++v) vectors[v] = load(row + v * kLanes);
    RINGBENCH_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Floats word = splat(words[r * left.row_stride]);
      RINGBENCH_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = Step::apply(word, vectors[v], sums[r][v]);
    }
    row += right.stride;
    words += left.depth_stride;
  }
}

// target = scale * sums + keep * target, without the operations that would change nothing: they
// would take their turns on the same multipliers as the sums.
template <int kRows, int kVectors>
HWY_INLINE void store_tile(Floats (&sums)[kRows][kVectors], float scale, const float* keep,
                           float* target, int64_t stride) {
  if (scale != 1.0F) {
    RINGBENCH_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      Floats& sum = sums[i / kVectors][i % kVectors];
      sum = hn::Mul(sum, splat(scale));
    }
  }
  if (keep == nullptr) {
    RINGBENCH_UNROLL
    for (int r = 0; r < kRows; ++r, target += stride) {
      RINGBENCH_UNROLL
      for (int v = 0; v < kVectors; ++v) store(sums[r][v], target + v * kLanes);
    }
    return;
  }
  Floats kept[kVectors];
  RINGBENCH_UNROLL
  for (int v = 0; v < kVectors; ++v) kept[v] = load(keep + v * kLanes);
  RINGBENCH_UNROLL
  for (int r = 0; r < kRows; ++r, target += stride) {
    RINGBENCH_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      store(hn::MulAdd(load(target + v * kLanes), kept[v], sums[r][v]), target + v * kLanes);
    }
  }
}

// Takes kVectors vectors of columns, from `row` to the last row. That strip of the right factor
// stays in the L1 cache while the left factor passes.
template <class Step, int kRows, int kVectors>
HWY_NOINLINE void multiply_rows(const Product& product, int64_t row, int64_t column,
                                Prefetcher& ahead) {
  const Matrix right = product.right.sub_columns({column, column + kVectors * kLanes});
  const int64_t stride = product.target.stride;
  const float* keep = product.keep != nullptr ? product.keep + column : nullptr;
  LeftFactor left = product.left;
  left.data += row * left.row_stride;
  float* target = product.target.row(row) + column;
  for (; row + kRows <= product.target.rows; row += kRows) {
    // Larger tiles are fewer, so each fetches more.
    RINGBENCH_UNROLL
    for (int sums = 0; sums < kRows * kVectors * kLanes; sums += 128) ahead.advance<2>();
    const float* lines = target;
    RINGBENCH_UNROLL
    for (int r = 0; r < kRows; ++r, lines += stride) {
      RINGBENCH_UNROLL
      for (int c = 0; c < kVectors * kLanes; c += kLineWords) __builtin_prefetch(lines + c);
    }
    Floats sums[kRows][kVectors];
    sum_tile<Step>(left, right, sums);
    store_tile(sums, product.scale, keep, target, stride);
    left.data += kRows * left.row_stride;
    target += kRows * stride;
  }
  if constexpr (kRows > 1) {
    // The last rows take lower tiles.
    if (row < product.target.rows) {
      multiply_rows<Step, std::max(kRows - 2, 1), kVectors>(product, row, column, ahead);
    }
  }
}

template <class Step, int kRows, int kVectors>
void multiply_strip(const Product& product, int64_t column, int64_t vectors, Prefetcher& ahead) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors)
      return multiply_strip<Step, kRows, kVectors - 1>(product, column, vectors, ahead);
  }
  multiply_rows<Step, kRows, kVectors>(product, 0, column, ahead);
}

template <class Step, int kRows, int kVectors>
void multiply(const Product& product, Prefetcher& ahead) {
  // A narrow product takes taller tiles, to have enough sums to hide the instruction's latency.
  if (product.target.columns == kLanes) return multiply_rows<Step, 8, 1>(product, 0, 0, ahead);
  if (product.target.columns == 2 * kLanes) return multiply_rows<Step, 6, 2>(product, 0, 0, ahead);
  for (int64_t column = 0; column < product.target.columns;) {
    const int64_t remaining = (product.target.columns - column) / kLanes;
    // A strip of one vector has too few sums to hide the instruction's latency, so avoid it.
    const int64_t vectors =
        remaining == kVectors + 1 ? kVectors - 1 : std::min<int64_t>(remaining, kVectors);
    multiply_strip<Step, kRows, kVectors>(product, column, vectors, ahead);
    column += vectors * kLanes;
  }
}

// As many independent sums as the product's tile has, and no memory traffic.
template <class Step, int kRows, int kVectors>
int64_t spin(int64_t rounds) {
  constexpr int kSums = kRows * kVectors;
  volatile float opaque = 0.7F;  // keeps the compiler from merging the sums, or dropping them
  const Floats left = splat(opaque);
  const Floats right = splat(opaque);
  Floats sums[kSums];
  RINGBENCH_UNROLL
  for (int i = 0; i < kSums; ++i) sums[i] = splat(opaque);
  for (int64_t round = 0; round < rounds; ++round) {
    RINGBENCH_UNROLL
    for (int i = 0; i < kSums; ++i) sums[i] = Step::apply(left, right, sums[i]);
  }
  RINGBENCH_UNROLL
  for (int i = 0; i < kSums; ++i) opaque = hn::GetLane(hn::SumOfLanes(kFloat, sums[i]));
  return rounds * kSums * kLanes * Step::kFlops;
}

}  // namespace ringbench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
