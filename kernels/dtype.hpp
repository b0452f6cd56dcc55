// Element types and their scalar conversions: round to nearest even, keeping NaN, and
// infinities where the type has them. Their names and rounding errors are in
// tool/problem/dtypes.hpp, which device code cannot read.
//
// A choice by dtype is a switch with no default, so that the compiler finds every place that a new
// dtype needs. The last case breaks out of it, which spares the code a test for other values.
#pragma once

#include "portable.hpp"

namespace ringbench {

// fp8 is e4m3 without infinities (PyTorch's float8_e4m3fn). Only keys and values are stored in it.
enum class DType : int32_t { bf16, fp16, fp32, fp8 };

RINGBENCH_HOST_DEVICE constexpr int64_t size_of(DType dtype) {
  switch (dtype) {
    case DType::fp32:
      return 4;
    case DType::fp8:
      return 1;
    case DType::bf16:
    case DType::fp16:
      break;
  }
  return 2;
}

RINGBENCH_HOST_DEVICE inline float from_bf16(uint16_t bits) {
  return bits_as<float>(uint32_t{bits} << 16);
}

RINGBENCH_HOST_DEVICE inline uint16_t to_bf16(float value) {
  const auto bits = bits_as<uint32_t>(value);
  if ((bits & 0x7fffffffU) > 0x7f800000U) return 0x7fff;
  return static_cast<uint16_t>((bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16);
}

RINGBENCH_HOST_DEVICE inline float from_fp16(uint16_t bits) {
  const uint32_t sign = uint32_t{bits & 0x8000U} << 16;
  const uint32_t magnitude = bits & 0x7fffU;
  if (magnitude >= 0x7c00U) return bits_as<float>(sign | 0x7f800000U | (magnitude << 13));
  if (magnitude >= 0x0400U) return bits_as<float>(sign | ((magnitude << 13) + (112U << 23)));
  return bits_as<float>(sign | bits_as<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
}

RINGBENCH_HOST_DEVICE inline uint16_t to_fp16(float value) {
  const auto bits = bits_as<uint32_t>(value);
  const uint32_t sign = (bits >> 16) & 0x8000U;
  const uint32_t magnitude = bits & 0x7fffffffU;
  if (magnitude > 0x7f800000U) return 0x7fff;
  if (magnitude >= 0x477ff000U) return static_cast<uint16_t>(sign | 0x7c00U);  // 65,520 and up
  if (magnitude < (113U << 23)) {
    // Subnormal: floats near 0.5 are 2^-24 apart, as these are, so the addition does the rounding.
    const float shifted = bits_as<float>(magnitude) + 0.5F;
    return static_cast<uint16_t>(sign | (bits_as<uint32_t>(shifted) - bits_as<uint32_t>(0.5F)));
  }
  const uint32_t rebased = magnitude - (112U << 23);
  return static_cast<uint16_t>(sign | ((rebased + 0xfffU + ((rebased >> 13) & 1U)) >> 13));
}

constexpr float kLargestE4m3 = 448.0F;

RINGBENCH_HOST_DEVICE inline float from_e4m3(uint8_t bits) {
  const uint32_t sign = uint32_t{bits & 0x80U} << 24;
  const uint32_t magnitude = bits & 0x7fU;
  if (magnitude == 0x7fU) return bits_as<float>(sign | 0x7fc00000U);
  if (magnitude >= 0x08U) return bits_as<float>(sign | ((magnitude << 20) + (120U << 23)));
  return bits_as<float>(sign | bits_as<uint32_t>(static_cast<float>(magnitude) * 0x1p-9F));
}

// Larger values, infinities too, become 448, as they do in vLLM's cache.
RINGBENCH_HOST_DEVICE inline uint8_t to_e4m3(float value) {
  const auto bits = bits_as<uint32_t>(value);
  const uint32_t sign = (bits >> 24) & 0x80U;
  const uint32_t magnitude = bits & 0x7fffffffU;
  if (magnitude > 0x7f800000U) return 0x7f;
  if (magnitude >= 0x43e00000U) return static_cast<uint8_t>(sign | 0x7eU);
  if (magnitude < (121U << 23)) {
    // Subnormal: floats near 2^14 are 2^-9 apart, as these are, so the addition does the rounding.
    const float shifted = bits_as<float>(magnitude) + 0x1p14F;
    return static_cast<uint8_t>(sign | (bits_as<uint32_t>(shifted) - bits_as<uint32_t>(0x1p14F)));
  }
  const uint32_t rebased = magnitude - (120U << 23);
  return static_cast<uint8_t>(sign | ((rebased + 0x7ffffU + ((rebased >> 20) & 1U)) >> 20));
}

RINGBENCH_HOST_DEVICE inline float load_element(const void* data, DType dtype, int64_t index) {
  const auto* halves = static_cast<const uint16_t*>(data);
  switch (dtype) {
    case DType::fp32:
      return static_cast<const float*>(data)[index];
    case DType::bf16:
      return from_bf16(halves[index]);
    case DType::fp8:
      return from_e4m3(static_cast<const uint8_t*>(data)[index]);
    case DType::fp16:
      break;
  }
  return from_fp16(halves[index]);
}

RINGBENCH_HOST_DEVICE inline void store_element(void* data, DType dtype, int64_t index,
                                                float value) {
  switch (dtype) {
    case DType::fp32:
      static_cast<float*>(data)[index] = value;
      break;
    case DType::bf16:
      static_cast<uint16_t*>(data)[index] = to_bf16(value);
      break;
    case DType::fp16:
      static_cast<uint16_t*>(data)[index] = to_fp16(value);
      break;
    case DType::fp8:
      static_cast<uint8_t*>(data)[index] = to_e4m3(value);
      break;
  }
}

// The nearest value that `dtype` can hold.
RINGBENCH_HOST_DEVICE inline float round_to(DType dtype, float value) {
  switch (dtype) {
    case DType::fp32:
      return value;
    case DType::bf16:
      return from_bf16(to_bf16(value));
    case DType::fp8:
      return from_e4m3(to_e4m3(value));
    case DType::fp16:
      break;
  }
  return from_fp16(to_fp16(value));
}

}  // namespace ringbench
