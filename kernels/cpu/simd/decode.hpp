// Decode's two products. There are too few columns to fill the lanes, so the head dimension lies
// across them, and keys and values go from memory to the multiplier without being copied.
#pragma once

#include "kernels/cpu/simd/convert.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringbench::cpu::HWY_NAMESPACE {

// The unit in which a row is read. See Rows for the order of its elements.
struct Piece {
  Floats first;
  Floats second;
};
constexpr int64_t kPiece = 2 * kLanes;

template <DType kType>
HWY_INLINE Piece load_piece(const char* row, int64_t element) {
  const char* from = row + element * size_of(kType);
  if constexpr (kType == DType::bf16) {
    const Words pairs = load(reinterpret_cast<const uint32_t*>(from));
    return {as_floats(hn::ShiftLeft<16>(pairs)), as_floats(hn::And(pairs, splat(kUpperHalf)))};
  } else if constexpr (kType == DType::fp16) {
    const auto* halves = reinterpret_cast<const uint16_t*>(from);
    return {load_fp16(halves), load_fp16(halves + kLanes)};
  } else {
    const auto* floats = reinterpret_cast<const float*>(from);
    return {load(floats), load(floats + kLanes)};
  }
}

template <DType kType, int kPieces>
HWY_INLINE void prefetch_pieces(Prefetcher& ahead) {
  constexpr int64_t kLines = ceil_div(kPieces * kPiece * size_of(kType), kCacheLine);
  RINGBENCH_UNROLL
  for (int line = 0; line < kLines; ++line) ahead.advance();
}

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

// Scores of kColumns queries, against as many keys at a time as make eight sums.
template <DType kType, int kColumns>
void dot_columns(Rows keys, Matrix queries, float scale, Matrix scores) {
  constexpr int kKeys = kRowsAtOnce / kColumns;
  Prefetcher ahead = *keys.ahead;
  for (int64_t r = 0; r < keys.count; r += kKeys) {
    Floats sums[kKeys * kColumns];
    RINGBENCH_UNROLL
    for (Floats& sum : sums) sum = splat(0.0F);
    for (int64_t d = 0; d < keys.dim; d += kPiece) {
      prefetch_pieces<kType, kKeys>(ahead);
      RINGBENCH_UNROLL
      for (int k = 0; k < kKeys; ++k) {
        const Piece key = load_piece<kType>(keys.starts[r + k] + keys.offset, d);
        RINGBENCH_UNROLL
        for (int c = 0; c < kColumns; ++c) {
          Floats& sum = sums[k * kColumns + c];
          sum = hn::MulAdd(key.first, load(queries.row(c) + d), sum);
          sum = hn::MulAdd(key.second, load(queries.row(c) + d + kLanes), sum);
        }
      }
    }
    float dots[kKeys * kColumns];
    sum_four(sums, scale, dots);
    sum_four(sums + 4, scale, dots + 4);
    RINGBENCH_UNROLL
    for (int k = 0; k < kKeys; ++k) {
      memcpy(scores.row(r + k), dots + k * kColumns, kColumns * sizeof(float));
    }
  }
  *keys.ahead = ahead;
}

// Outputs of kColumns queries, a piece of the value dimension at a time.
template <DType kType, int kColumns>
void weigh_columns(Rows values, Matrix weights, const float* keep, Matrix outputs) {
  Prefetcher ahead = *values.ahead;
  for (int64_t d = 0; d < values.dim; d += kPiece) {
    Piece sums[kColumns];
    RINGBENCH_UNROLL
    for (Piece& sum : sums) sum = {splat(0.0F), splat(0.0F)};
    for (int64_t r = 0; r < values.count; r += 2) {
      prefetch_pieces<kType, 2>(ahead);
      RINGBENCH_UNROLL
      for (int k = 0; k < 2; ++k) {
        const Piece value = load_piece<kType>(values.starts[r + k] + values.offset, d);
        RINGBENCH_UNROLL
        for (int c = 0; c < kColumns; ++c) {
          const Floats weight = splat(weights.row(r + k)[c]);
          sums[c].first = hn::MulAdd(weight, value.first, sums[c].first);
          sums[c].second = hn::MulAdd(weight, value.second, sums[c].second);
        }
      }
    }
    RINGBENCH_UNROLL
    for (int c = 0; c < kColumns; ++c) {
      float* output = outputs.row(c) + d;
      store(hn::MulAdd(load(output), splat(keep[c]), sums[c].first), output);
      store(hn::MulAdd(load(output + kLanes), splat(keep[c]), sums[c].second), output + kLanes);
    }
  }
  *values.ahead = ahead;
}

struct ColumnLoops {
  decltype(&dot_columns<DType::fp32, 1>) dot;
  decltype(&weigh_columns<DType::fp32, 1>) weigh;
};

template <DType kType>
ColumnLoops loops_of(int64_t columns) {
  if (columns == 1) return {dot_columns<kType, 1>, weigh_columns<kType, 1>};
  return {dot_columns<kType, kColumnsAtOnce>, weigh_columns<kType, kColumnsAtOnce>};
}

inline ColumnLoops loops_for(DType dtype, int64_t columns) {
  if (dtype == DType::bf16) return loops_of<DType::bf16>(columns);
  return dtype == DType::fp16 ? loops_of<DType::fp16>(columns) : loops_of<DType::fp32>(columns);
}

// scores[key, column] = scale * keys[key] . queries[column]
inline void dot_rows(const Rows& keys, const Matrix& queries, float scale, const Matrix& scores) {
  const auto dot = loops_for(keys.dtype, queries.rows).dot;
  for (int64_t c = 0; c < queries.rows; c += kColumnsAtOnce) {
    const Range rest{c, queries.rows};
    dot(keys, queries.sub_rows(rest), scale, scores.sub_columns(rest));
  }
}

// outputs[column] = keep[column] * outputs[column] + the sum of weights[key, column] * values[key]
inline void weigh_rows(const Rows& values, const Matrix& weights, const float* keep,
                       const Matrix& outputs) {
  const auto weigh = loops_for(values.dtype, outputs.rows).weigh;
  for (int64_t c = 0; c < outputs.rows; c += kColumnsAtOnce) {
    const Range rest{c, outputs.rows};
    weigh(values, weights.sub_columns(rest), keep + c, outputs.sub_rows(rest));
  }
}

// Decode's limit: loads every word and does next to nothing. The words are cut into `streams`
// parts of whole cache lines, which are read side by side.
inline uint32_t read(const uint32_t* words, int64_t count, int streams) {
  constexpr int64_t kLineWords = kCacheLine / sizeof(uint32_t);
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
