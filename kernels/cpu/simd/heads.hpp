// How decode's products read one head of a key or a value from each strand. They `load` its pieces,
// and `look_ahead` once for each strand and each kDimStep elements.
#pragma once

#include "kernels/cpu/simd/convert.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringbench::cpu::HWY_NAMESPACE {

// The unit in which a row is read. See Rows for the order of its elements.
using Piece = Floats[2];
constexpr int64_t kPiece = 2 * kLanes;

template <DType kType>
HWY_INLINE void load_piece(const char* row, int64_t element, Piece& piece) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(row) + element;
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
    piece[0] = load_fp8(bytes);
    piece[1] = load_fp8(bytes + kLanes);
  } else {
    static_assert(kType == DType::fp32);
    piece[0] = load(words);
    piece[1] = load(words + kLanes);
  }
}

// A head prefetches this many bytes further along each strand.
constexpr int64_t kLookBeyond = 12 * kCacheLine;
// With one column, the products outrun memory. On Zen 3 they then read a sixth faster if they ask
// only for lines that the hardware has already brought near. The longer distance suits Zen 5.
constexpr int64_t kLookBeyondWithOneColumn = HWY_TARGET == HWY_AVX2 ? 4 * kCacheLine : kLookBeyond;

using Strands = std::array<const char*, kStrands>;

// Row `step` of each strand.
template <int64_t kAhead = kLookBeyond>
HWY_INLINE Strands strands_at(const Rows& rows, int64_t step) {
  Strands starts;
  RINGBENCH_UNROLL
  for (int r = 0; r < kStrands; ++r) starts[r] = rows.starts[r * rows.length + step];
  if (!rows.is_paged || step + 1 == rows.length) return starts;
  // A head looks straight ahead, and cannot see a turn of the page coming.
  for (int r = 0; r < kStrands; ++r) {
    const char* const* start = &rows.starts[r * rows.length + step];
    if (start[1] == start[0] + rows.row_bytes) continue;
    for (int64_t byte = 0; byte < kAhead; byte += kCacheLine) {
      __builtin_prefetch(start[1] + byte, 0, 2);
    }
  }
  return starts;
}

// Reads the rows where they lie.
template <DType kType, int64_t kAhead>
class HeadInPlace {
 public:
  static constexpr int kSums = 8;  // are enough to hide the latency of a multiply-add

  HWY_INLINE HeadInPlace(const Strands& starts, int64_t offset) {
    RINGBENCH_UNROLL
    for (int r = 0; r < kStrands; ++r) starts_[r] = starts[r] + offset;
  }

  const char* start(int r) const { return starts_[r]; }
  HWY_INLINE void load(int r, int64_t step, int64_t d, Piece& piece) const {
    load_piece<kType>(starts_[r], step + d, piece);
  }
  // Asks for what lies a little further along the strand. The hardware gets it as far as the L2
  // cache.
  HWY_INLINE void look_ahead(int r, int64_t d) const {
    prefetch(starts_[r] + d * size_of(kType) + kAhead, kDimStep * size_of(kType));
  }

 private:
  const char* starts_[kStrands];
};

// Calls product.apply(head, the head's number, column) for each kColumns columns of each head, step
// by step.
template <DType kType, int kColumns, class Product>
HWY_NOINLINE void walk_in_place(const Rows& view, Product product) {
  constexpr int64_t kAhead = kColumns == 1 ? kLookBeyondWithOneColumn : kLookBeyond;
  const Rows rows = view;
  for (int64_t step = rows.steps.first; step < rows.steps.last; ++step) {
    const Strands starts = strands_at<kAhead>(rows, step);
    product.begin(step);
    for (int64_t h = 0; h < rows.heads; ++h) {
      for (int64_t c = h * rows.columns; c < (h + 1) * rows.columns; c += kColumns) {
        HeadInPlace<kType, kAhead> head(starts, h * rows.head_bytes);
        product.template apply<kColumns>(head, h, c);
      }
    }
  }
}

}  // namespace ringbench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
