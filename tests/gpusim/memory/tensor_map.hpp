// What the simulator keeps in the 128 opaque bytes of a CUtensorMap. Only the kind that is
// calibrated exists: 16-bit or 32-bit floats, in boxes of 128-byte rows under the 128-byte swizzle.
#pragma once

#include <array>
#include <cstdint>

namespace gpusim {

struct TensorMap {
  static constexpr uint64_t kMark = 0x70616d74;
  static constexpr int kMostDims = 5;
  static constexpr uint32_t kRowBytes = 128;

  uint64_t address;
  uint64_t unused;  // newer CUTLASS clears a bit of the second word
  uint64_t mark;
  std::array<uint64_t, kMostDims> sizes;
  std::array<uint64_t, kMostDims> strides;  // bytes
  std::array<uint16_t, kMostDims> box;
  uint16_t dims;

  uint64_t element_bytes() const { return strides[0]; }
};

// Within every 1,024 bytes, the 16-byte pieces of each 128 are permuted by the row's number.
constexpr uint32_t kSwizzleBytes = 1024;
constexpr uint32_t swizzled(uint32_t address) { return address ^ (address >> 3 & 0x70); }

}  // namespace gpusim
