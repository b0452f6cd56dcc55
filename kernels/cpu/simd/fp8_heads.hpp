// Decode turns fp8 into fp16 a head at a time, once for all of the head's columns. Its products
// widen that as they load it, which is faster than widening it from registers. fp8 halves the bytes
// but adds instructions, so it pays only where memory is the bound: with AVX2, for ungrouped heads.
#pragma once

#include "kernels/cpu/simd/heads.hpp"

#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
HWY_BEFORE_NAMESPACE();
namespace ringbench::cpu::HWY_NAMESPACE {

struct alignas(kCacheLine) StagedRows {
  // GCC would keep a pointer to each row, and has too few registers for that.
  HWY_INLINE int16_t* at(int r, int64_t step) {
    int16_t* first = halves + step;
    asm("" : "+r"(first));
    return first + r * kMaxHeadDim;
  }

  int16_t halves[kStrands * kMaxHeadDim];
};

// Converts as fp8_to_fp16 does, in fewer instructions. Even codes are put before odd ones, which
// takes no shuffle, and NaN is only looked for until the rows are done.
class Fp8Stager {
 public:
  HWY_INLINE Fp8Stager(const Strands& starts, int64_t offset, StagedRows& target)
      : target_(target) {
    RINGBENCH_UNROLL
    for (int r = 0; r < kStrands; ++r)
      starts_[r] = reinterpret_cast<const uint8_t*>(starts[r] + offset);
  }

  // Takes kDimStep codes.
  HWY_INLINE void stage(int r, int64_t step) {
    __builtin_prefetch(starts_[r] + step + kLookBeyond);
    RINGBENCH_UNROLL
    for (size_t i = 0; i < kDimStep; i += hn::MaxLanes(kBytes)) {
      const Codes codes = in_register(hn::LoadU(kBytes, starts_[r] + step + i));
      signed_max_ = in_register(hn::Max(signed_max_, hn::BitCast(kSignedBytes, codes)));
      max_ = in_register(hn::Max(max_, codes));
      int16_t* evens = target_.at(r, step) + i / 2;
      hn::Store(to_halves</*kOdd=*/false>(codes), kHalves, evens);
      hn::Store(to_halves</*kOdd=*/true>(codes), kHalves, evens + kDimStep / 2);
    }
  }

  HWY_INLINE void finish(int64_t dim) const {
    // The two codes of NaN are the largest signed byte and the largest unsigned one.
    const Codes positive = hn::Xor(hn::BitCast(kBytes, signed_max_), hn::Set(kBytes, 0x80));
    if (hn::AllFalse(kBytes, hn::Eq(hn::Max(positive, max_), hn::Set(kBytes, 0xff)))) [[likely]]
      return;
    RINGBENCH_UNROLL
    for (int r = 0; r < kStrands; ++r) stage_nans(starts_[r], dim, target_.at(r, 0));
  }

 private:
  using HalfTag = hn::CappedTag<int16_t, kDimStep / 2>;
  static constexpr HalfTag kHalves{};
  static constexpr hn::Repartition<uint8_t, HalfTag> kBytes{};
  static constexpr hn::Repartition<int8_t, HalfTag> kSignedBytes{};
  using Halves = hn::Vec<HalfTag>;
  using Codes = hn::Vec<decltype(kBytes)>;

  template <bool kOdd>
  HWY_INLINE Halves to_halves(Codes codes) const {
    const Halves pairs = hn::BitCast(kHalves, codes);
    if constexpr (kOdd) return hn::And(hn::ShiftRight<1>(pairs), sign_and_magnitude_);
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    // One multiplication does the work of two shifts, which would compete with widening fp16.
    const Halves shifted{_mm256_maddubs_epi16(in_register(hn::Set(kHalves, 0x80)).raw, pairs.raw)};
#else
    const Halves shifted = hn::ShiftRight<1>(hn::ShiftLeft<8>(pairs));
#endif
    return hn::And(shifted, sign_and_magnitude_);
  }

  static HWY_NOINLINE void stage_nans(const uint8_t* codes, int64_t dim, int16_t* target) {
    for (int64_t d = 0; d < dim; ++d) {
      if (!std::isnan(from_e4m3(codes[d]))) continue;
      target[evens_first(d, kDimStep)] = static_cast<int16_t>(to_fp16(NAN));
    }
  }

  hn::Vec<decltype(kSignedBytes)> signed_max_ = hn::Zero(kSignedBytes);
  Halves sign_and_magnitude_ = in_register(hn::Set(kHalves, static_cast<int16_t>(0xbf80)));
  Codes max_ = hn::Zero(kBytes);
  const uint8_t* starts_[kStrands];
  StagedRows& target_;
};

// Reads a head that has been staged.
struct StagedHead {
  static constexpr int kSums = 4;  // because widening takes twice as long as a multiply-add

  HWY_INLINE void load(int r, int64_t step, int64_t d, Piece& piece) const {
    load_piece<DType::fp16>(reinterpret_cast<const char*>(rows.at(r, step)), d, piece);
  }
  void look_ahead(int /*r*/, int64_t /*step*/) const {}

  StagedRows& rows;
};

// Also stages the head after it, on the units that the product leaves idle.
struct StagingHead : StagedHead {
  HWY_INLINE void look_ahead(int r, int64_t step) { next.stage(r, step); }

  Fp8Stager next;
};

inline void stage_head(const Strands& starts, int64_t offset, int64_t dim, StagedRows& target) {
  Fp8Stager stager(starts, offset, target);
  for (int64_t step = 0; step < dim; step += kDimStep) {
    RINGBENCH_UNROLL
    for (int r = 0; r < kStrands; ++r) stager.stage(r, step);
  }
  stager.finish(dim);
}

// These two are walk_in_place for fp8. What the product loads is too small by the factor
// kFp8OverFp16. With several columns it has no registers to spare, so it waits for each head.
template <class Product>
HWY_NOINLINE void walk_staging_first(const Rows& view, Product product) {
  const Rows rows = view;
  StagedRows staged;
  StagedHead head{staged};
  for (int64_t step = rows.steps.first; step < rows.steps.last; ++step) {
    const Strands starts = strands_at(rows, step);
    product.begin(step);
    for (int64_t h = 0; h < rows.heads; ++h) {
      stage_head(starts, h * rows.head_bytes, rows.dim, staged);
      for (int64_t c = h * rows.columns; c < (h + 1) * rows.columns; c += kColumnsAtOnce) {
        product.template apply<kColumnsAtOnce>(head, h, c);
      }
    }
  }
}

// With one column, the product stages the next head as it goes.
template <class Product>
HWY_NOINLINE void walk_staging_ahead(const Rows& view, Product product) {
  const Rows rows = view;
  StagedRows buffers[2];
  StagedRows* ready = &buffers[0];
  StagedRows* spare = &buffers[1];
  Strands starts = strands_at(rows, rows.steps.first);
  stage_head(starts, 0, rows.dim, *ready);
  for (int64_t step = rows.steps.first; step < rows.steps.last; ++step) {
    product.begin(step);
    for (int64_t h = 0; h < rows.heads; ++h) {
      // The very last head has none after it, and stages one that is never read.
      const int64_t next = h + 1 < rows.heads ? h + 1 : 0;
      if (next == 0) starts = strands_at(rows, std::min(step + 1, rows.steps.last - 1));
      StagingHead head{{*ready}, {starts, next * rows.head_bytes, *spare}};
      product.template apply<1>(head, h, h);
      head.next.finish(rows.dim);
      std::swap(ready, spare);
    }
  }
}

}  // namespace ringbench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
