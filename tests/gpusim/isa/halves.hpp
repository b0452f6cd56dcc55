// The two 16-bit float formats, alone or as a pair in one register, low half first.
#pragma once

#include "kernels/dtype.hpp"

namespace gpusim {

struct Bf16 {
  static constexpr const char* kSuffix = ".bf16";
  static float widen(uint16_t bits) { return ringbench::from_bf16(bits); }
  static uint16_t narrow(float value) { return ringbench::to_bf16(value); }
};

struct Fp16 {
  static constexpr const char* kSuffix = ".f16";
  static float widen(uint16_t bits) { return ringbench::from_fp16(bits); }
  static uint16_t narrow(float value) { return ringbench::to_fp16(value); }
};

template <class Format>
float low_half(uint32_t pair) {
  return Format::widen(static_cast<uint16_t>(pair));
}

template <class Format>
float high_half(uint32_t pair) {
  return Format::widen(pair >> 16);
}

template <class Format>
uint32_t make_pair(float low, float high) {
  return uint32_t{Format::narrow(high)} << 16 | Format::narrow(low);
}

}  // namespace gpusim
