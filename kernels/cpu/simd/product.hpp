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

// Not inlined, so that no counter of the outer loops competes for a register.
//
// Holds kRows x kVectors sums in registers over the whole depth. A step of depth loads kVectors
// vectors of the right factor and broadcasts kRows words of the left.
template <class Step, int kRows, int kVectors>
HWY_NOINLINE void multiply_tile(const Product& product, int64_t row, int64_t column) {
  const int64_t rows = product.target.rows - row;
  const float* left[kRows];
  Floats sums[kRows][kVectors];
  RINGBENCH_UNROLL
  for (int r = 0; r < kRows; ++r) {
    // Rows past the end repeat the first, and are not stored.
    const int64_t own = r < rows ? row + r : row;
    left[r] = product.left.data + own * product.left.row_stride;
    RINGBENCH_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[r][v] = splat(0.0F);
    const float* target = product.target.row(own) + column;
    RINGBENCH_UNROLL
    for (int c = 0; c < kVectors * kLanes; c += kLineWords) __builtin_prefetch(target + c);
  }

  const float* right = product.right.data + column;
  int64_t word_index = 0;
#pragma GCC unroll 4
  for (int64_t steps = product.right.rows; steps > 0; --steps) {
    Floats vectors[kVectors];
    RINGBENCH_UNROLL
    for (int v = 0; v < kVectors; ++v) vectors[v] = load(right + v * kLanes);
    RINGBENCH_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Floats word = splat(left[r][word_index]);
      RINGBENCH_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = Step::apply(word, vectors[v], sums[r][v]);
    }
    right += product.right.stride;
    word_index += product.left.depth_stride;
  }

  const Floats scale = splat(product.scale);
  const Matrix whole = product.target;
  const float* keep = product.keep;
  RINGBENCH_UNROLL
  for (int r = 0; r < kRows; ++r) {
    if (r >= rows) break;
    float* target = whole.row(row + r);
    RINGBENCH_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int64_t c = column + v * kLanes;
      Floats result = hn::Mul(sums[r][v], scale);
      if (keep != nullptr) {
        result = hn::MulAdd(load(target + c), load(keep + c), result);
      }
      store(result, target + c);
    }
  }
}

// The last rows take a lower tile, if one will do.
template <class Step, int kRows, int kVectors>
HWY_INLINE void multiply_rows(const Product& product, int64_t row, int64_t column) {
  if constexpr (kRows > 2) {
    if (product.target.rows - row <= kRows - 2) [[unlikely]] {
      return multiply_rows<Step, kRows - 2, kVectors>(product, row, column);
    }
  }
  multiply_tile<Step, kRows, kVectors>(product, row, column);
}

// One strip of the right factor stays in the L1 cache while the whole left factor passes.
template <class Step, int kRows, int kVectors>
void multiply_strip(const Product& product, int64_t column, int64_t vectors, Prefetcher& ahead) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors)
      return multiply_strip<Step, kRows, kVectors - 1>(product, column, vectors, ahead);
  }
  for (int64_t row = 0; row < product.target.rows; row += kRows) {
    // Larger tiles are fewer, so each fetches more.
    RINGBENCH_UNROLL
    for (int sums = 0; sums < kRows * kVectors * kLanes; sums += 128) ahead.advance<2>();
    multiply_rows<Step, kRows, kVectors>(product, row, column);
  }
}

template <class Step, int kRows, int kVectors>
void multiply(const Product& product, Prefetcher& ahead) {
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
