// Describes tensors as they lie in a file, in any of the formats, and reads their elements.
#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernels/dtype.hpp"

namespace ringbench {

// The type of an element. A tensor of an `other` type is listed, but its elements cannot be read.
enum class Stored { bf16, fp16, fp32, fp64, int32, int64, other };

constexpr Stored stored_as(DType dtype) {
  switch (dtype) {
    case DType::bf16:
      return Stored::bf16;
    case DType::fp16:
      return Stored::fp16;
    case DType::fp32:
      return Stored::fp32;
  }
  __builtin_unreachable();
}

// The inverse of stored_as. It is unset for the types in which no case computes, such as fp64.
constexpr std::optional<DType> dtype_of(Stored type) {
  switch (type) {
    case Stored::bf16:
      return DType::bf16;
    case Stored::fp16:
      return DType::fp16;
    case Stored::fp32:
      return DType::fp32;
    case Stored::fp64:
    case Stored::int32:
    case Stored::int64:
    case Stored::other:
      break;
  }
  return std::nullopt;
}

// The bytes of one element, or 0 if the type is not known.
constexpr uint64_t stored_bytes(Stored type) {
  switch (type) {
    case Stored::bf16:
    case Stored::fp16:
      return 2;
    case Stored::fp32:
    case Stored::int32:
      return 4;
    case Stored::fp64:
    case Stored::int64:
      return 8;
    case Stored::other:
      break;
  }
  return 0;
}

// The bytes that a dense tensor takes. It is unset if they do not fit 64 bits.
inline std::optional<uint64_t> dense_bytes(const std::vector<int64_t>& shape, Stored type) {
  uint64_t bytes = stored_bytes(type);
  for (const int64_t extent : shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) return {};
  }
  return bytes;
}

struct StoredTensor {
  Stored type = Stored::other;
  std::vector<int64_t> shape;
  std::string_view bytes;  // They may have any alignment.
  bool big_endian = false;
  bool column_major = false;  // If set, the first dimension varies fastest, not the last.

  bool is_float() const {
    switch (type) {
      case Stored::bf16:
      case Stored::fp16:
      case Stored::fp32:
      case Stored::fp64:
        return true;
      case Stored::int32:
      case Stored::int64:
      case Stored::other:
        break;
    }
    return false;
  }

  // The distance between neighbours along `axis`, in elements. It is 0 if the tensor is empty.
  int64_t stride(size_t axis) const {
    if (bytes.empty()) return 0;
    int64_t elements = 1;
    for (size_t other = 0; other < shape.size(); ++other) {
      const bool varies_faster = column_major ? other < axis : other > axis;
      if (varies_faster) elements *= shape[other];
    }
    return elements;
  }

  // `index` counts elements in the order in which they are stored.
  double at(int64_t index) const {
    switch (type) {
      case Stored::bf16:
        return from_bf16(raw<uint16_t>(index));
      case Stored::fp16:
        return from_fp16(raw<uint16_t>(index));
      case Stored::fp32:
        return raw<float>(index);
      case Stored::fp64:
        return raw<double>(index);
      case Stored::int32:
        return raw<int32_t>(index);
      case Stored::int64:
        return static_cast<double>(raw<int64_t>(index));
      case Stored::other:
        break;
    }
    return 0;
  }

 private:
  template <class T>
  T raw(int64_t index) const {
    std::array<char, sizeof(T)> element;
    std::memcpy(element.data(), bytes.data() + index * sizeof(T), sizeof(T));
    if (big_endian) std::ranges::reverse(element);
    return bits_as<T>(element);
  }
};

struct TensorFile {
  std::map<std::string, StoredTensor> tensors;
  std::map<std::string, std::string> metadata;
  std::vector<std::shared_ptr<const void>> storage;  // This keeps the tensors' bytes alive.
};

}  // namespace ringbench
