// Decode takes fp8 through a small buffer of fp16. Whole vectors of it are converted with integer
// instructions, once for all of a group's columns. The products then widen fp16 as they load it,
// which on Zen 3 is four times as fast as widening it from registers.
#pragma once

#include "kernels/cpu/simd/convert.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringbench::cpu::HWY_NAMESPACE {

constexpr bool kStagesFp8 = kHardwareFp16;

// Elements of an fp8 row that a HeadReader has given.
HWY_INLINE Floats load_staged_fp8(const char* row, int64_t element) {
  if constexpr (kStagesFp8) {
    return load_fp16(reinterpret_cast<const uint16_t*>(row) + element);
  } else {
    return load_fp8(reinterpret_cast<const uint8_t*>(row) + element);
  }
}

// Gives decode's loops one head of their rows at a time.
class HeadReader {
 public:
  struct Head {
    const Rows& rows;
    int64_t offset;  // in bytes, from each row's start
  };

  explicit HeadReader(const Rows& rows)
      : rows_(rows), stages_(kStagesFp8 && rows.dtype == DType::fp8) {
    if (!stages_) return;
    staged_.dim = rows.dim;
    for (int r = 0; r < kStrands; ++r) staged_.starts[r] = reinterpret_cast<char*>(halves_[r]);
  }

  // What multiplies the values that are loaded, to give the true ones.
  float gain() const { return stages_ ? kFp8OverFp16 : 1.0F; }

  // Good until the next call.
  Head read(int64_t head) {
    if (!stages_) return {rows_, head * rows_.head_bytes};
    stage(head * rows_.head_bytes);
    return {staged_, 0};
  }

 private:
  void stage(int64_t offset) {
    const hn::ScalableTag<int16_t> halves;
    const hn::Rebind<int8_t, decltype(halves)> bytes;
    constexpr int64_t kHalves = hn::MaxLanes(halves);
    const int8_t* rows[kStrands];
    RINGBENCH_UNROLL
    for (int r = 0; r < kStrands; ++r)
      rows[r] = reinterpret_cast<const int8_t*>(rows_.starts[r] + offset);
    const int64_t dim = rows_.dim;
    for (int64_t d = 0; d < dim; d += kHalves) {
      if (d % kCacheLine == 0) {
        RINGBENCH_UNROLL
        for (const int8_t* row : rows) __builtin_prefetch(row + d + kLookBeyond);
      }
      RINGBENCH_UNROLL
      for (int r = 0; r < kStrands; ++r) {
        const auto codes = hn::PromoteTo(halves, hn::LoadU(bytes, rows[r] + d));
        hn::Store(fp8_to_fp16(halves, codes), halves, halves_[r] + d);
      }
    }
  }

  HWY_ALIGN int16_t halves_[kStrands][kMaxHeadDim];
  const Rows& rows_;
  Rows staged_;
  bool stages_;
};

}  // namespace ringbench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
