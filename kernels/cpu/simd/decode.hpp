// Decode's two products. There are too few columns to fill the lanes, so the head dimension lies
// across them, and keys and values go from memory to the multiplier without being copied.
#pragma once

#include <type_traits>

#include "kernels/cpu/simd/fp8_staging.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringbench::cpu::HWY_NAMESPACE {

// The unit in which a row is read. See Rows for the order of its elements.
using Piece = Floats[2];
constexpr int64_t kPiece = 2 * kLanes;

template <DType kType>
HWY_INLINE void load_piece(const char* row, int64_t element, Piece& piece) {
  const auto* halves = reinterpret_cast<const uint16_t*>(row) + element;
  const auto* words = reinterpret_cast<const float*>(row + element * size_of(kType));
  if constexpr (kType == DType::bf16) {
    const Words pairs = as_words(in_register(load(words)));
    piece[0] = as_floats(hn::ShiftLeft<16>(pairs));
    piece[1] = as_floats(hn::And(pairs, splat(kUpperHalf)));
  } else if constexpr (kType == DType::fp16) {
    piece[0] = load_fp16(halves);
    piece[1] = load_fp16(halves + kLanes);
  } else if constexpr (kType == DType::fp8) {
    piece[0] = load_staged_fp8(row, element);
    piece[1] = load_staged_fp8(row, element + kLanes);
  } else {
    static_assert(kType == DType::fp32);
    piece[0] = load(words);
    piece[1] = load(words + kLanes);
  }
}

// Asks for what lies a little further along a strand than `count` elements from `element` on. The
// hardware gets it as far as the L2 cache.
template <DType kType, int64_t kCount>
HWY_INLINE void prefetch_beyond(const char* row, int64_t element) {
  if (kType == DType::fp8 && kStagesFp8) return;
  constexpr int64_t kBytes = kCount * size_of(kType);
  RINGBENCH_UNROLL
  for (int64_t byte = 0; byte < kBytes; byte += kCacheLine) {
    __builtin_prefetch(row + element * size_of(kType) + byte + kLookBeyond);
  }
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

// Leaves the lanes of kKeys x kColumns dot products in `lane_sums`, still to be added up.
template <DType kType, int kKeys, int kColumns>
HWY_INLINE void dot_keys(const char* const* starts, int64_t offset, int64_t dim,
                         const float* queries, Floats* lane_sums) {
  Floats sums[kKeys * kColumns];
  RINGBENCH_UNROLL
  for (Floats& sum : sums) sum = splat(0.0F);
  for (int64_t step = 0; step < dim; step += kDimStep) {
    RINGBENCH_UNROLL
    for (int k = 0; k < kKeys; ++k) prefetch_beyond<kType, kDimStep>(starts[k] + offset, step);
#pragma GCC unroll 2
    for (int64_t d = 0; d < kDimStep; d += kPiece) {
      Piece pieces[kKeys];
      RINGBENCH_UNROLL
      for (int k = 0; k < kKeys; ++k) load_piece<kType>(starts[k] + offset, step + d, pieces[k]);
      RINGBENCH_UNROLL
      for (int i = 0; i < 2 * kColumns; ++i) {
        const int half = i / kColumns;
        const int c = i % kColumns;
        const Floats query =
            in_register(load(queries + step * kColumns + c * kDimStep + d + half * kLanes));
        RINGBENCH_UNROLL
        for (int k = 0; k < kKeys; ++k) {
          Floats& sum = sums[k * kColumns + c];
          sum = in_register(hn::MulAdd(pieces[k][half], query, sum));
        }
      }
    }
  }
  RINGBENCH_UNROLL
  for (int i = 0; i < kKeys * kColumns; ++i) lane_sums[i] = sums[i];
}

// The same with a bf16 dot instruction, whose products are as exact. The queries are pairs too.
template <class PairStep, int kKeys, int kColumns>
HWY_INLINE void dot_paired_keys(const char* const* starts, int64_t offset, int64_t dim,
                                const float* queries, Floats* lane_sums) {
  Floats sums[kKeys * kColumns];
  RINGBENCH_UNROLL
  for (Floats& sum : sums) sum = splat(0.0F);
  for (int64_t word = 0; word < dim / 2; word += kLanes) {
    constexpr uint64_t kStepWords = kDimStep / 2;
    const float* pairs = queries + word / kStepWords * kColumns * kDimStep + word % kStepWords;
    Floats query[kColumns];
    RINGBENCH_UNROLL
    for (int c = 0; c < kColumns; ++c) query[c] = load(pairs + c * kDimStep);
    RINGBENCH_UNROLL
    for (int k = 0; k < kKeys; ++k) {
      prefetch_beyond<DType::bf16, kPiece>(starts[k] + offset, 2 * word);
      const Floats key = load(reinterpret_cast<const float*>(starts[k] + offset) + word);
      RINGBENCH_UNROLL
      for (int c = 0; c < kColumns; ++c) {
        sums[k * kColumns + c] = PairStep::apply(key, query[c], sums[k * kColumns + c]);
      }
    }
  }
  RINGBENCH_UNROLL
  for (int i = 0; i < kKeys * kColumns; ++i) lane_sums[i] = sums[i];
}

// The lanes are added up last, where the long chain of shuffles cannot hold up the multiplications.
template <DType kType, int kColumns, class PairStep = void>
void dot_columns(const Rows& keys, int64_t offset, const float* queries, float scale, float* scores,
                 int64_t stride) {
  // Eight sums hide the latency of a multiply-add, and sixteen that of the dot instruction.
  constexpr int kSums = std::is_void_v<PairStep> ? 8 : 16;
  constexpr int kKeys = std::min<int>(kSums / kColumns, kStrands);
  Floats lane_sums[kStrands * kColumns];
  RINGBENCH_UNROLL
  for (int r = 0; r < kStrands; r += kKeys) {
    Floats* sums = lane_sums + r * kColumns;
    if constexpr (std::is_void_v<PairStep>) {
      dot_keys<kType, kKeys, kColumns>(&keys.starts[r], offset, keys.dim, queries, sums);
    } else {
      dot_paired_keys<PairStep, kKeys, kColumns>(&keys.starts[r], offset, keys.dim, queries, sums);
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

// A constant stride for the weights leaves the registers for the strands.
constexpr int64_t kWeightStride = kMostDecodeColumns + kLineWords;

// Summing so few rows keeps the chains of dependent multiply-adds short, and those of neighbouring
// pieces overlap.
template <DType kType, int kColumns>
void weigh_columns(const Rows& values, int64_t offset, const float* weights, float* outputs) {
  const char* rows[kStrands];
  RINGBENCH_UNROLL
  for (int r = 0; r < kStrands; ++r) rows[r] = values.starts[r] + offset;
  const int64_t dim = values.dim;
  for (int64_t d = 0; d < dim; d += kPiece) {
    if (d * size_of(kType) % kCacheLine == 0) {
      RINGBENCH_UNROLL
      for (const char* row : rows) prefetch_beyond<kType, kPiece>(row, d);
    }
    Piece sums[kColumns];
    RINGBENCH_UNROLL
    for (Piece& sum : sums) sum[0] = sum[1] = splat(0.0F);
    RINGBENCH_UNROLL
    for (int r = 0; r < kStrands; ++r) {
      Piece value;
      load_piece<kType>(rows[r], d, value);
      RINGBENCH_UNROLL
      for (int c = 0; c < kColumns; ++c) {
        const Floats factor = splat(weights[r * kWeightStride + c]);
        sums[c][0] = in_register(hn::MulAdd(factor, value[0], sums[c][0]));
        sums[c][1] = in_register(hn::MulAdd(factor, value[1], sums[c][1]));
      }
    }
    RINGBENCH_UNROLL
    for (int c = 0; c < kColumns; ++c) {
      float* output = outputs + (d & -kDimStep) * (kColumns - 1) + c * kDimStep + d;
      store(hn::Add(load(output), sums[c][0]), output);
      store(hn::Add(load(output + kLanes), sums[c][1]), output + kLanes);
    }
  }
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

inline ColumnLoops loops_for(const Rows& rows) {
  switch (rows.dtype) {
    case DType::bf16:
      return loops_of<DType::bf16>(rows.columns);
    case DType::fp16:
      return loops_of<DType::fp16>(rows.columns);
    case DType::fp8:
      return loops_of<DType::fp8>(rows.columns);
    case DType::fp32:
      break;
  }
  return loops_of<DType::fp32>(rows.columns);
}

// scores[r, column] = scales[the column's head] * (that head of keys[r]) . queries[column]
template <class PairStep = void>
void dot_rows(const Rows& keys, const Interleaved& queries, const float* scales,
              const Matrix& scores) {
  auto dot = loops_for(keys).dot;
  if constexpr (!std::is_void_v<PairStep>) {
    dot = keys.columns == 1 ? dot_columns<DType::bf16, 1, PairStep>
                            : dot_columns<DType::bf16, kColumnsAtOnce, PairStep>;
  }
  HeadReader reader(keys);
  for (int64_t head = 0; head < keys.heads; ++head) {
    const auto [rows, offset] = reader.read(head);
    const float scale = scales[head] * reader.gain();
    for (int64_t c = head * keys.columns; c < (head + 1) * keys.columns; c += kColumnsAtOnce) {
      dot(rows, offset, queries.data + c * queries.dim, scale, scores.data + c, scores.stride);
    }
  }
}

// outputs[column] += the sum over r of weights[r, column] * (the column's head of values[r])
inline void weigh_rows(const Rows& values, const Matrix& weights, const Interleaved& outputs) {
  const auto weigh = loops_for(values).weigh;
  HeadReader reader(values);
  HWY_ALIGN float spaced[kStrands * kWeightStride];
  const Floats gain = splat(reader.gain());
  for (int64_t c = 0; c < weights.columns; c += kLanes) {
    RINGBENCH_UNROLL
    for (int r = 0; r < kStrands; ++r) {
      store(hn::Mul(load(weights.row(r) + c), gain), spaced + r * kWeightStride + c);
    }
  }
  for (int64_t head = 0; head < values.heads; ++head) {
    const auto [rows, offset] = reader.read(head);
    for (int64_t c = head * values.columns; c < (head + 1) * values.columns; c += kColumnsAtOnce) {
      weigh(rows, offset, spaced + c, outputs.data + c * outputs.dim);
    }
  }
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
