// Decode's two products. There are too few columns to fill the lanes, so the head dimension lies
// across them, and keys and values go from memory to the multiplier without being gathered.
// The weights stay fp32 in every set, so the values are always widened.
#pragma once

#include <type_traits>

#include "kernels/cpu/simd/dots.hpp"
#include "kernels/cpu/simd/fp8_heads.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringbench::cpu::HWY_NAMESPACE {

// A constant stride for the weights leaves the registers for the strands.
constexpr int64_t kWeightStride = kMostDecodeColumns + kLineWords;

// Takes kPieces pieces of each row, from element `d` of a step on. Summing so few rows keeps the
// chains of dependent multiply-adds short, and those of neighbouring pieces overlap.
template <int kPieces, int kColumns, class Head>
HWY_INLINE void weigh_pieces(Head& head, int64_t step, int64_t d, const float* weights,
                             float* outputs) {
  Piece sums[kPieces * kColumns];
  RINGBENCH_UNROLL
  for (Piece& sum : sums) sum[0] = sum[1] = splat(0.0F);
  RINGBENCH_UNROLL
  for (int i = 0; i < kStrands * kPieces; ++i) {
    const int r = i / kPieces;
    const int64_t element = d + i % kPieces * kPiece;
    if (element == 0) head.look_ahead(r, step);
    Piece value;
    head.load(r, step, element, value);
    RINGBENCH_UNROLL
    for (int c = 0; c < kColumns; ++c) {
      const Floats factor = splat(weights[r * kWeightStride + c]);
      Piece& sum = sums[i % kPieces * kColumns + c];
      sum[0] = in_register(hn::MulAdd(factor, value[0], sum[0]));
      sum[1] = in_register(hn::MulAdd(factor, value[1], sum[1]));
    }
  }
  RINGBENCH_UNROLL
  for (int i = 0; i < kPieces * kColumns; ++i) {
    float* output = outputs + step * kColumns + i % kColumns * kDimStep + d + i / kColumns * kPiece;
    store(hn::Add(load(output), sums[i][0]), output);
    store(hn::Add(load(output + kLanes), sums[i][1]), output + kLanes);
  }
}

template <class PairStep>
struct DotProduct {
  HWY_INLINE void begin(int64_t step) { step_scores = scores.row(step); }

  template <int kColumns, class Head>
  HWY_INLINE void apply(Head& head, int64_t h, int64_t c) const {
    dot_columns<kColumns, PairStep>(head, queries.dim, queries.data + c * queries.dim,
                                    gain * scales[h], step_scores + c, length * scores.stride);
  }

  Interleaved queries;
  const float* scales;
  Matrix scores;
  int64_t length;
  float gain;
  float* step_scores = nullptr;
};

struct WeighProduct {
  HWY_INLINE void begin(int64_t step) const {
    for (int64_t c = 0; c < weights.columns; c += kLanes) {
      RINGBENCH_UNROLL
      for (int r = 0; r < kStrands; ++r) {
        const Floats some = load(weights.row(r * length + step) + c);
        store(hn::Mul(some, splat(gain)), step_weights + r * kWeightStride + c);
      }
    }
  }

  template <int kColumns, class Head>
  HWY_INLINE void apply(Head& head, int64_t /*h*/, int64_t c) const {
    // One column has too few sums in a piece to hide the latency of a multiply-add.
    constexpr int kPieces = kColumns == 1 && 2 * kPiece <= kDimStep ? 2 : 1;
    for (int64_t step = 0; step < outputs.dim; step += kDimStep) {
      // GCC would broadcast all the weights before the loop, and have no registers for them.
      const float* factors = step_weights + c;
      asm volatile("" : "+r"(factors));
#pragma GCC unroll 2
      for (int64_t d = 0; d < kDimStep; d += kPieces * kPiece) {
        weigh_pieces<kPieces, kColumns>(head, step, d, factors, outputs.data + c * outputs.dim);
      }
    }
  }

  Matrix weights;
  Interleaved outputs;
  int64_t length;
  float gain;
  float* step_weights;  // [kStrands, kWeightStride]
};

template <DType kType, class Product>
void walk(const Rows& rows, const Product& product) {
  if (rows.columns == 1) return walk_in_place<kType, 1>(rows, product);
  walk_in_place<kType, kColumnsAtOnce>(rows, product);
}

template <class Product>
void walk_fp8(const Rows& rows, const Product& product) {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
  walk<DType::fp8>(rows, product);
#else
  if (rows.columns == 1) return walk_staging_ahead(rows, product);
  walk_staging_first(rows, product);
#endif
}

template <class Product>
void walk_any(const Rows& rows, const Product& product) {
  switch (rows.dtype) {
    case DType::bf16:
      return walk<DType::bf16>(rows, product);
    case DType::fp16:
      return walk<DType::fp16>(rows, product);
    case DType::fp8:
      return walk_fp8(rows, product);
    case DType::fp32:
      break;
  }
  walk<DType::fp32>(rows, product);
}

// What turns the values that a product loads into the stored ones.
inline float gain_of(const Rows& rows) {
  return rows.dtype == DType::fp8 && kHardwareFp16 ? kFp8OverFp16 : 1.0F;
}

// scores[key, column] = scales[the column's head] * (that head of the key) . queries[column]
template <class PairStep = void>
void dot_rows(const Rows& keys, const Interleaved& queries, const float* scales,
              const Matrix& scores) {
  const DotProduct<PairStep> product{queries, scales, scores, keys.length, gain_of(keys)};
  if constexpr (std::is_void_v<PairStep>) {
    walk_any(keys, product);
  } else {
    walk<DType::bf16>(keys, product);
  }
}

// outputs[column] += the sum over keys of weights[key, column] * (the column's head of the value)
inline void weigh_rows(const Rows& values, const Matrix& weights, const Interleaved& outputs) {
  HWY_ALIGN float step_weights[kStrands * kWeightStride];
  walk_any(values, WeighProduct{weights, outputs, values.length, gain_of(values), step_weights});
}

// Decode's limit: loads every word and does next to nothing. The words are cut into `streams`
// parts of whole cache lines, which are read side by side.
inline uint32_t read(const uint32_t* words, int64_t count, int streams) {
  const int64_t part = count / streams;
  Words total = splat(0U);
  for (int64_t i = 0; i < part; i += kLineWords) {
    for (int s = 0; s < streams; ++s) {
      const uint32_t* line = words + s * part + i;
      RINGBENCH_UNROLL
      for (int64_t w = 0; w < kLineWords; w += kLanes) total = hn::Xor(total, load(line + w));
    }
  }
  return hn::GetLane(hn::SumOfLanes(kWord, total));
}

}  // namespace ringbench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
