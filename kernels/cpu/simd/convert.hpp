// Changes of dtype and of layout. Results equal those of dtype.hpp, except in a NaN's payload.
#pragma once

#include "kernels/cpu/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringbench::cpu::HWY_NAMESPACE {

// Highway's own fp16 conversions, used where the hardware has none, lose infinity and NaN.
constexpr bool kHardwareFp16 = HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128;
constexpr hn::Rebind<hwy::float16_t, FloatTag> kFp16;

constexpr uint32_t kUpperHalf = 0xffff0000U;

HWY_INLINE Floats load_bf16(const uint16_t* from) {
  return as_floats(hn::ShiftLeft<16>(hn::PromoteTo(kWord, hn::LoadU(kHalfWord, from))));
}

HWY_INLINE Floats load_fp16(const uint16_t* from) {
  if constexpr (kHardwareFp16) {
    return hn::PromoteTo(kFloat, hn::LoadU(kFp16, reinterpret_cast<const hwy::float16_t*>(from)));
  } else {
    float lanes[kLanes];
    std::transform(from, from + kLanes, lanes, from_fp16);
    return load(lanes);
  }
}

// An fp8 value over this is the fp16 with the same sign, exponent and mantissa, subnormals
// included. So hardware that widens fp16 widens fp8, and no step meets a subnormal fp32.
constexpr float kFp8OverFp16 = 256.0F;

// Takes fp8 codes that have been sign-extended to 16 bits.
template <class Tag>
HWY_INLINE hn::Vec<Tag> fp8_to_fp16(Tag tag, hn::Vec<Tag> codes) {
  // The exponent's fifth bit is now a copy of the sign. It must be set in NaN alone, which is the
  // only code in which adding one carries that far.
  const auto shifted = hn::ShiftLeft<7>(codes);
  const auto carried = hn::Add(shifted, hn::Set(tag, 0x80));
  return hn::Xor(shifted, hn::And(carried, hn::Set(tag, 0x4000)));
}

HWY_INLINE Floats load_fp8(const uint8_t* from) {
  if constexpr (kHardwareFp16) {
    const hn::Rebind<int8_t, FloatTag> bytes;
    const hn::Rebind<int16_t, FloatTag> halves;
    const auto codes =
        hn::PromoteTo(halves, hn::LoadU(bytes, reinterpret_cast<const int8_t*>(from)));
    const Floats values = hn::PromoteTo(kFloat, hn::BitCast(kFp16, fp8_to_fp16(halves, codes)));
    return hn::Mul(values, splat(kFp8OverFp16));
  } else {
    float lanes[kLanes];
    std::transform(from, from + kLanes, lanes, [](uint8_t code) { return kFp8Values[code]; });
    return load(lanes);
  }
}

// The nearest bf16, in the upper half of each word. Some versions of Highway truncate instead.
HWY_INLINE Words round_to_bf16(Floats value) {
  const Words bits = as_words(value);
  const Words odd = hn::And(hn::ShiftRight<16>(bits), splat(1U));
  const Words rounded = hn::Add(hn::Add(bits, splat(0x7fffU)), odd);
  return hn::IfThenElse(hn::RebindMask(kWord, hn::Eq(value, value)), rounded, splat(0x7fff0000U));
}

HWY_INLINE void store_bf16(Floats value, uint16_t* to) {
  const Words bits = hn::ShiftRight<16>(round_to_bf16(value));
  hn::StoreU(hn::DemoteTo(kHalfWord, hn::BitCast(kInt, bits)), kHalfWord, to);
}

HWY_INLINE void store_fp16(Floats value, uint16_t* to) {
  hn::StoreU(hn::DemoteTo(kFp16, value), kFp16, reinterpret_cast<hwy::float16_t*>(to));
}

HWY_INLINE void widen_row(const void* source, DType dtype, int64_t count, float* target) {
  const auto* bytes = static_cast<const uint8_t*>(source);
  const auto* halves = static_cast<const uint16_t*>(source);
  const auto* floats = static_cast<const float*>(source);
  int64_t i = 0;
  switch (dtype) {
    case DType::bf16:
      for (; i + kLanes <= count; i += kLanes) store(load_bf16(halves + i), target + i);
      break;
    case DType::fp16:
      for (; i + kLanes <= count; i += kLanes) store(load_fp16(halves + i), target + i);
      break;
    case DType::fp32:
      for (; i + kLanes <= count; i += kLanes) store(load(floats + i), target + i);
      break;
    case DType::fp8:
      for (; i + kLanes <= count; i += kLanes) store(load_fp8(bytes + i), target + i);
      break;
  }
  for (; i < count; ++i) target[i] = load_element(source, dtype, i);
}

inline void widen(const void* source, DType dtype, int64_t count, float* target) {
  widen_row(source, dtype, count, target);
}

// Gathered rows are too far apart for the hardware to follow, even when they are in the L3 cache.
constexpr int64_t kRowsAhead = 6;

HWY_INLINE void prefetch_row(const RowList& rows, int64_t r) {
  if (r >= rows.count || rows.starts[r] == nullptr) return;
  prefetch(rows.starts[r], rows.dim * size_of(rows.dtype));
}

// Widens each row, and fills the rest of the target's row with zeros.
inline void gather(const RowList& list, const Matrix& target_view) {
  const RowList rows = list;
  const Matrix target = target_view;
  for (int64_t r = 0; r < rows.count; ++r) {
    prefetch_row(rows, r + kRowsAhead);
    const int64_t filled = rows.starts[r] != nullptr ? rows.dim : 0;
    widen_row(rows.starts[r], rows.dtype, filled, target.row(r));
    std::fill(target.row(r) + filled, target.row(r) + target.columns, 0.0F);
  }
}

// `target` may be `source`.
inline void narrow(const float* source, int64_t count, DType dtype, void* target) {
  auto* halves = static_cast<uint16_t*>(target);
  auto* floats = static_cast<float*>(target);
  int64_t i = 0;
  switch (dtype) {
    case DType::bf16:
      for (; i + kLanes <= count; i += kLanes) store_bf16(load(source + i), halves + i);
      break;
    case DType::fp16:
      if (!kHardwareFp16) break;
      for (; i + kLanes <= count; i += kLanes) store_fp16(load(source + i), halves + i);
      break;
    case DType::fp32:
      for (; i + kLanes <= count; i += kLanes) store(load(source + i), floats + i);
      break;
    case DType::fp8:  // only inputs are narrowed to it, and that is never timed
      break;
  }
  for (; i < count; ++i) store_element(target, dtype, i, source[i]);
}

// Moves words bit for bit, so it serves pairs too.
inline void transpose(const Matrix& source_view, const Matrix& target_view) {
  const Matrix source = source_view;
  const Matrix target = target_view;
  int64_t done_rows = 0;
  int64_t done_columns = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::Full128<float> four;
  done_rows = source.rows / 4 * 4;
  done_columns = source.columns / 4 * 4;
  for (int64_t r = 0; r < done_rows; r += 4) {
    for (int64_t c = 0; c < done_columns; c += 4) {
      hn::Vec<decltype(four)> block[4];
      RINGBENCH_UNROLL
      for (int i = 0; i < 4; ++i) block[i] = hn::LoadU(four, source.row(r + i) + c);
      transpose_blocks(four, block);
      RINGBENCH_UNROLL
      for (int i = 0; i < 4; ++i) hn::StoreU(block[i], four, target.row(c + i) + r);
    }
  }
#endif
  for (int64_t r = 0; r < source.rows; ++r) {
    for (int64_t c = r < done_rows ? done_columns : 0; c < source.columns; ++c) {
      target.row(c)[r] = source.row(r)[c];
    }
  }
}

}  // namespace ringbench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
