// Vector types and maths for whichever Highway target the including file of sets/ has chosen.
//
// No file is compiled with -m flags. Only what lies between HWY_BEFORE_NAMESPACE and
// HWY_AFTER_NAMESPACE may use the wider instructions, and all of it is in the target's own
// namespace, so the linker cannot hand a wide copy of a shared inline function to other code.
#pragma once

#include <hwy/highway.h>

#include "kernels/cpu/instruction_set.hpp"

// An array of vectors stays in registers only if every loop over it is unrolled.
#define RINGBENCH_UNROLL _Pragma("GCC unroll 32")

HWY_BEFORE_NAMESPACE();
namespace ringbench::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
constexpr FloatTag kFloat;
constexpr hn::Rebind<int32_t, FloatTag> kInt;
constexpr hn::Rebind<uint32_t, FloatTag> kWord;
constexpr hn::Rebind<uint16_t, FloatTag> kHalfWord;
constexpr int64_t kLanes = HWY_LANES(float);

using Floats = hn::Vec<FloatTag>;
using Ints = hn::Vec<decltype(kInt)>;
using Words = hn::Vec<decltype(kWord)>;

HWY_INLINE Floats load(const float* from) { return hn::LoadU(kFloat, from); }
HWY_INLINE Ints load(const int32_t* from) { return hn::LoadU(kInt, from); }
HWY_INLINE Words load(const uint32_t* from) { return hn::LoadU(kWord, from); }
HWY_INLINE void store(Floats value, float* to) { hn::StoreU(value, kFloat, to); }
HWY_INLINE Floats splat(float value) { return hn::Set(kFloat, value); }
HWY_INLINE Ints splat(int32_t value) { return hn::Set(kInt, value); }
HWY_INLINE Words splat(uint32_t value) { return hn::Set(kWord, value); }
HWY_INLINE Floats as_floats(Words words) { return hn::BitCast(kFloat, words); }
HWY_INLINE Words as_words(Floats floats) { return hn::BitCast(kWord, floats); }

// Stops an x86 compiler from loading a vector again for each instruction that uses it, and from
// reordering the multiply-adds into longer chains.
template <class Vector>
HWY_INLINE Vector in_register(Vector vector) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  asm("" : "+v"(vector.raw));
#endif
  return vector;
}

// A pass that keeps a value for each column takes this many vectors of a row at a time: a panel.
constexpr int kStripVectors = HWY_TARGET == HWY_AVX2 ? 3 : 4;
constexpr int64_t kStripWidth = kStripVectors * kLanes;

constexpr float kLog2E = 1.44269504F;

// e^x = power * (1 + excess), with `power` a power of two. Good for -87 <= x <= 88.
struct Exponential {
  Floats power;
  Floats excess;
};

HWY_INLINE Exponential split_exponential(Floats x) {
  // Adding 1.5 * 2^23 rounds to an integer, which lands in the low bits with the exponent's bias.
  const Floats rounder = splat(0x1.8p23F + 127.0F);
  const Floats log2_e = splat(kLog2E);
  const Floats rounded = hn::MulAdd(x, log2_e, rounder);
  const Floats fraction = hn::MulAdd(x, log2_e, hn::Sub(rounder, rounded));

  // Chebyshev fit of (2^f - 1) / f on [-1/2, 1/2]. Leaving the 1 out makes e^0 exactly 1: any bias
  // there would add up over the rescalings of a long row.
  constexpr float kCoefficients[] = {0.000154531634F, 0.00133908633F, 0.00961808302F,
                                     0.0555035695F,   0.240226507F,   0.693147182F};
  Floats series = splat(kCoefficients[0]);
  RINGBENCH_UNROLL
  for (int i = 1; i < 6; ++i) series = hn::MulAdd(series, fraction, splat(kCoefficients[i]));
  return {as_floats(hn::ShiftLeft<23>(as_words(rounded))), hn::Mul(series, fraction)};
}

constexpr float kLeastExponent = -87.0F;

// 0 where the result would be near the subnormals, -inf included. NaN stays NaN.
HWY_INLINE Floats exp(Floats x) {
  const Exponential e = split_exponential(x);
  return hn::IfThenZeroElse(hn::Lt(x, splat(kLeastExponent)),
                            hn::MulAdd(e.power, e.excess, e.power));
}

// `exp` of several vectors in place, for the weights of a softmax: exactly 1 at 0, 0 at -inf, and
// NaN at NaN. The vectors go through each step together, because a processor does not look far
// enough ahead to overlap such long chains by itself. In every set, the relative error is below
// 2^-22 + 2^-23 |x|.
template <int kCount>
HWY_INLINE void exp_each(Floats (&x)[kCount]) {
#if HWY_TARGET == HWY_AVX3
  // Minimax fit of 2^f on [0, 1], within a relative 9e-8.
  constexpr float kCoefficients[] = {0.00186714189F, 0.00901700535F, 0.0557999309F,
                                     0.240164445F,   0.693151312F,   1.0F};
  // One instruction takes a power's fraction, and another applies its integer part.
  constexpr int kRoundDown = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC;
  Floats fraction[kCount];
  Floats series[kCount];
  RINGBENCH_UNROLL
  for (Floats& power : x) power = in_register(hn::Mul(power, splat(kLog2E)));
  RINGBENCH_UNROLL
  for (int i = 0; i < kCount; ++i) {
    fraction[i] = in_register(Floats{_mm512_reduce_ps(x[i].raw, kRoundDown)});
    series[i] = splat(kCoefficients[0]);
  }
  RINGBENCH_UNROLL
  for (int term = 1; term < 6; ++term) {
    RINGBENCH_UNROLL
    for (int i = 0; i < kCount; ++i) {
      series[i] = in_register(hn::MulAdd(series[i], fraction[i], splat(kCoefficients[term])));
    }
  }
  RINGBENCH_UNROLL
  for (int i = 0; i < kCount; ++i) {
    x[i] = in_register(Floats{_mm512_maskz_scalef_ps(0xffff, series[i].raw, x[i].raw)});
  }
#else
  RINGBENCH_UNROLL
  for (Floats& each : x) each = exp(each);
#endif
}

// Goes through e^x - 1 to keep its relative accuracy near 0, where a large soft cap puts scores.
HWY_INLINE Floats tanh(Floats x) {
  const Floats least = splat(kLeastExponent);
  const Floats doubled = hn::Mul(hn::Abs(x), splat(-2.0F));
  const Exponential e = split_exponential(hn::IfThenElse(hn::Lt(doubled, least), least, doubled));
  const Floats less_one = hn::MulAdd(e.power, e.excess, hn::Sub(e.power, splat(1.0F)));
  return hn::CopySign(hn::Div(less_one, hn::Add(less_one, splat(2.0F))), x);
}

#if HWY_TARGET != HWY_SCALAR
// Transposes the 4 x 4 matrix that the four vectors hold in each of their 128-bit blocks.
template <class Tag>
HWY_INLINE void transpose_blocks(Tag tag, hn::Vec<Tag>* rows) {
  const auto even_low = hn::InterleaveLower(tag, rows[0], rows[2]);
  const auto even_high = hn::InterleaveUpper(tag, rows[0], rows[2]);
  const auto odd_low = hn::InterleaveLower(tag, rows[1], rows[3]);
  const auto odd_high = hn::InterleaveUpper(tag, rows[1], rows[3]);
  rows[0] = hn::InterleaveLower(tag, even_low, odd_low);
  rows[1] = hn::InterleaveUpper(tag, even_low, odd_low);
  rows[2] = hn::InterleaveLower(tag, even_high, odd_high);
  rows[3] = hn::InterleaveUpper(tag, even_high, odd_high);
}
#endif

}  // namespace ringbench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
