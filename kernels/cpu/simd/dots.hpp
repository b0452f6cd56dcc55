// Decode's dot products of a few queries with one head of a key from each strand.
#pragma once

#include <type_traits>

#include "kernels/cpu/simd/heads.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringbench::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR
HWY_INLINE void sum_four(const Floats* vectors, float scale, float* sums) {
  for (int i = 0; i < 4; ++i) sums[i] = hn::GetLane(vectors[i]) * scale;
}
#else
template <class Tag>
HWY_INLINE auto sum_blocks(Tag /*tag*/, hn::Vec<Tag> vector) {
  if constexpr (hn::MaxLanes(Tag{}) == 4) {
    return vector;
  } else {
    const hn::Half<Tag> half;
    return sum_blocks(half, hn::Add(hn::LowerHalf(half, vector), hn::UpperHalf(half, vector)));
  }
}

HWY_INLINE Floats sum_interleaved(Floats a, Floats b) {
  return hn::Add(hn::InterleaveLower(kFloat, a, b), hn::InterleaveUpper(kFloat, a, b));
}

// sums[i] = scale * the sum of the lanes of vectors[i]
HWY_INLINE void sum_four(const Floats* vectors, float scale, float* sums) {
  const hn::Full128<float> four;
  const Floats blocks = sum_interleaved(sum_interleaved(vectors[0], vectors[2]),
                                        sum_interleaved(vectors[1], vectors[3]));
  hn::StoreU(hn::Mul(sum_blocks(kFloat, blocks), hn::Set(four, scale)), four, sums);
}
#endif

// These add kDimStep elements of each key to its sums. One column has many keys, whose pieces would
// not all fit in the registers.
template <int kKeys, class Head>
HWY_INLINE void dot_step_of_column(Head& head, int first, int64_t step, const float* query,
                                   Floats* sums) {
  RINGBENCH_UNROLL
  for (int64_t d = 0; d < kDimStep; d += kPiece) {
    const Piece factors{in_register(load(query + d)), in_register(load(query + d + kLanes))};
    RINGBENCH_UNROLL
    for (int k = 0; k < kKeys; ++k) {
      if (d == k * kPiece % kDimStep) head.look_ahead(first + k, step);
      Piece piece;
      head.load(first + k, step, d, piece);
      sums[k] = in_register(hn::MulAdd(piece[0], factors[0], sums[k]));
      sums[k] = in_register(hn::MulAdd(piece[1], factors[1], sums[k]));
    }
  }
}

template <int kKeys, int kColumns, class Head>
HWY_INLINE void dot_step(Head& head, int first, int64_t step, const float* queries, Floats* sums) {
  RINGBENCH_UNROLL
  for (int k = 0; k < kKeys; ++k) head.look_ahead(first + k, step);
#pragma GCC unroll 2
  for (int64_t d = 0; d < kDimStep; d += kPiece) {
    Piece pieces[kKeys];
    RINGBENCH_UNROLL
    for (int k = 0; k < kKeys; ++k) head.load(first + k, step, d, pieces[k]);
    RINGBENCH_UNROLL
    for (int i = 0; i < 2 * kColumns; ++i) {
      const int half = i / kColumns;
      const int c = i % kColumns;
      const Floats query = in_register(load(queries + c * kDimStep + d + half * kLanes));
      RINGBENCH_UNROLL
      for (int k = 0; k < kKeys; ++k) {
        Floats& sum = sums[k * kColumns + c];
        sum = in_register(hn::MulAdd(pieces[k][half], query, sum));
      }
    }
  }
}

// Leaves the lanes of kKeys x kColumns dot products in `lane_sums`, still to be added up.
template <int kKeys, int kColumns, class Head>
HWY_INLINE void dot_keys(Head& head, int first, int64_t dim, const float* queries,
                         Floats* lane_sums) {
  Floats sums[kKeys * kColumns];
  RINGBENCH_UNROLL
  for (Floats& sum : sums) sum = splat(0.0F);
  for (int64_t step = 0; step < dim; step += kDimStep) {
    if constexpr (kColumns == 1) {
      dot_step_of_column<kKeys>(head, first, step, queries + step, sums);
    } else {
      dot_step<kKeys, kColumns>(head, first, step, queries + step * kColumns, sums);
    }
  }
  RINGBENCH_UNROLL
  for (int i = 0; i < kKeys * kColumns; ++i) lane_sums[i] = sums[i];
}

// The same with a bf16 dot instruction, whose products are as exact. The queries are pairs too.
template <class PairStep, int kKeys, int kColumns, class Head>
HWY_INLINE void dot_paired_keys(const Head& head, int first, int64_t dim, const float* queries,
                                Floats* lane_sums) {
  Floats sums[kKeys * kColumns];
  RINGBENCH_UNROLL
  for (Floats& sum : sums) sum = splat(0.0F);
  for (int64_t step = 0; step < dim; step += kDimStep) {
    RINGBENCH_UNROLL
    for (int64_t word = 0; word < kDimStep / 2; word += kLanes) {
      Floats query[kColumns];
      RINGBENCH_UNROLL
      for (int c = 0; c < kColumns; ++c)
        query[c] = load(queries + step * kColumns + c * kDimStep + word);
      RINGBENCH_UNROLL
      for (int k = 0; k < kKeys; ++k) {
        head.look_ahead(first + k, step);
        const Floats key =
            load(reinterpret_cast<const float*>(head.start(first + k)) + step / 2 + word);
        RINGBENCH_UNROLL
        for (int c = 0; c < kColumns; ++c) {
          sums[k * kColumns + c] = PairStep::apply(key, query[c], sums[k * kColumns + c]);
        }
      }
    }
  }
  RINGBENCH_UNROLL
  for (int i = 0; i < kKeys * kColumns; ++i) lane_sums[i] = sums[i];
}

// The lanes are added up last, where the long chain of shuffles cannot hold up the multiplications.
template <int kColumns, class PairStep, class Head>
HWY_INLINE void dot_columns(Head& head, int64_t dim, const float* queries, float scale,
                            float* scores, int64_t stride) {
  // Sixteen sums hide the latency of the dot instruction.
  constexpr int kSums = std::is_void_v<PairStep> ? Head::kSums : 16;
  constexpr int kKeys = std::clamp<int>(kSums / kColumns, 2, kStrands);
  Floats lane_sums[kStrands * kColumns];
  RINGBENCH_UNROLL
  for (int r = 0; r < kStrands; r += kKeys) {
    Floats* sums = lane_sums + r * kColumns;
    if constexpr (std::is_void_v<PairStep>) {
      dot_keys<kKeys, kColumns>(head, r, dim, queries, sums);
    } else {
      dot_paired_keys<PairStep, kKeys, kColumns>(head, r, dim, queries, sums);
    }
  }
  RINGBENCH_UNROLL
  for (int r = 0; r < kStrands; r += 4 / kColumns) {
    float dots[4];
    sum_four(lane_sums + r * kColumns, scale, dots);
    RINGBENCH_UNROLL
    for (int k = 0; k < 4 / kColumns; ++k) {
      memcpy(scores + (r + k) * stride, dots + k * kColumns, kColumns * sizeof(float));
    }
  }
}

}  // namespace ringbench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
