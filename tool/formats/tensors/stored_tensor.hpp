// Describes tensors as they lie in a file, in any of the formats, and reads their elements.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/dtype.hpp"
#include "tool/formats/tensors/tensor_bytes.hpp"

namespace ringbench {

// The type of an element. A tensor of an `other` type is listed, but its elements cannot be read.
enum class Stored {
  bf16,
  fp16,
  fp32,
  fp64,
  fp8,  // It is e4m3 without infinities.
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  other,
};

struct StoredTraits {
  Stored type;
  std::string_view name;
  uint64_t bytes;  // Those of one element, or 0 if the type is not known.
  bool is_float = false;
};

// The rows are in the order of the enum.
inline constexpr std::array kStoredTypes = {
    StoredTraits{.type = Stored::bf16, .name = "bf16", .bytes = 2, .is_float = true},
    StoredTraits{.type = Stored::fp16, .name = "fp16", .bytes = 2, .is_float = true},
    StoredTraits{.type = Stored::fp32, .name = "fp32", .bytes = 4, .is_float = true},
    StoredTraits{.type = Stored::fp64, .name = "fp64", .bytes = 8, .is_float = true},
    StoredTraits{.type = Stored::fp8, .name = "fp8", .bytes = 1, .is_float = true},
    StoredTraits{.type = Stored::boolean, .name = "bool", .bytes = 1},
    StoredTraits{.type = Stored::int8, .name = "int8", .bytes = 1},
    StoredTraits{.type = Stored::int16, .name = "int16", .bytes = 2},
    StoredTraits{.type = Stored::int32, .name = "int32", .bytes = 4},
    StoredTraits{.type = Stored::int64, .name = "int64", .bytes = 8},
    StoredTraits{.type = Stored::uint8, .name = "uint8", .bytes = 1},
    StoredTraits{.type = Stored::uint16, .name = "uint16", .bytes = 2},
    StoredTraits{.type = Stored::uint32, .name = "uint32", .bytes = 4},
    StoredTraits{.type = Stored::uint64, .name = "uint64", .bytes = 8},
    StoredTraits{.type = Stored::other, .name = "other", .bytes = 0},
};

constexpr const StoredTraits& traits_of(Stored type) {
  return kStoredTypes.at(static_cast<size_t>(type));
}

static_assert(std::ranges::all_of(kStoredTypes, [](const StoredTraits& row) {
  return &traits_of(row.type) == &row;
}));

constexpr Stored stored_as(DType dtype) {
  switch (dtype) {
    case DType::bf16:
      return Stored::bf16;
    case DType::fp16:
      return Stored::fp16;
    case DType::fp32:
      return Stored::fp32;
    case DType::fp8:
      return Stored::fp8;
  }
  __builtin_unreachable();
}

// The inverse of stored_as. It is unset for the types that no case has, such as fp64.
constexpr std::optional<DType> dtype_of(Stored type) {
  for (const DType dtype : {DType::bf16, DType::fp16, DType::fp32, DType::fp8}) {
    if (stored_as(dtype) == type) return dtype;
  }
  return std::nullopt;
}

constexpr uint64_t stored_bytes(Stored type) { return traits_of(type).bytes; }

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
  TensorBytes bytes;  // They may have any alignment.
  bool big_endian = false;
  bool column_major = false;     // If set, the first dimension varies fastest, not the last.
  std::vector<int64_t> strides;  // Only a slice has them. Any other tensor is dense.

  bool is_float() const { return traits_of(type).is_float; }

  // The distance between neighbours along `axis`, in elements. It is 0 if the tensor is empty.
  int64_t stride(size_t axis) const {
    if (bytes.empty()) return 0;
    if (!strides.empty()) return strides[axis];
    int64_t elements = 1;
    for (size_t other = 0; other < shape.size(); ++other) {
      const bool varies_faster = column_major ? other < axis : other > axis;
      if (varies_faster) elements *= shape[other];
    }
    return elements;
  }

  // The elements at `index` along `axis`, without that axis. Nothing is copied.
  StoredTensor slice(size_t axis, int64_t index) const {
    StoredTensor part{.type = type,
                      .bytes = bytes.from(index * stride(axis) * stored_bytes(type)),
                      .big_endian = big_endian};
    for (size_t kept = 0; kept < shape.size(); ++kept) {
      if (kept == axis) continue;
      part.shape.push_back(shape[kept]);
      part.strides.push_back(stride(kept));
    }
    return part;
  }

  // Fills `values` with the elements `first`, `first + step` and so on, which are counted in the
  // order in which they are stored. Floating-point elements must not be read as integers.
  template <class Value>
  void read(int64_t first, int64_t step, std::span<Value> values) const {
    const Run<Value> run{.tensor = *this, .first = first, .step = step, .values = values};
    switch (type) {
      case Stored::bf16:
        return run.template decode<uint16_t>([](uint16_t bits) { return from_bf16(bits); });
      case Stored::fp16:
        return run.template decode<uint16_t>([](uint16_t bits) { return from_fp16(bits); });
      case Stored::fp32:
        return run.template decode<float>();
      case Stored::fp64:
        return run.template decode<double>();
      case Stored::fp8:
        return run.template decode<uint8_t>([](uint8_t bits) { return from_e4m3(bits); });
      case Stored::boolean:
        return run.template decode<uint8_t>([](uint8_t byte) { return byte != 0; });
      case Stored::int8:
        return run.template decode<uint8_t>(
            [](int byte) { return byte < 128 ? byte : byte - 256; });
      case Stored::int16:
        return run.template decode<int16_t>();
      case Stored::int32:
        return run.template decode<int32_t>();
      case Stored::int64:
        return run.template decode<int64_t>();
      case Stored::uint8:
        return run.template decode<uint8_t>();
      case Stored::uint16:
        return run.template decode<uint16_t>();
      case Stored::uint32:
        return run.template decode<uint32_t>();
      case Stored::uint64:
        return run.template decode<uint64_t>();
      case Stored::other:
        break;
    }
    std::ranges::fill(values, 0);
  }

  double at(int64_t index) const {
    double value = 0;
    read(index, 1, std::span(&value, 1));
    return value;
  }

  // Whether the two are stored alike, byte for byte.
  bool operator==(const StoredTensor&) const = default;

 private:
  // These are the arguments of one call of `read`.
  template <class Value>
  struct Run {
    const StoredTensor& tensor;
    int64_t first;
    int64_t step;
    std::span<Value> values;

    template <class Element, class Convert = std::identity>
    void decode(Convert convert = {}) const {
      const char* start = tensor.bytes.data() + first * sizeof(Element);
      // Nearly every row takes this loop, which the compiler can vectorise.
      if (step == 1 && !tensor.big_endian) {
        for (size_t i = 0; i < values.size(); ++i) {
          Element element;
          std::memcpy(&element, start + i * sizeof element, sizeof element);
          values[i] = static_cast<Value>(convert(element));
        }
        return;
      }
      for (size_t i = 0; i < values.size(); ++i) {
        std::array<char, sizeof(Element)> element;
        std::memcpy(element.data(), start + i * step * sizeof(Element), sizeof(Element));
        if (tensor.big_endian) std::ranges::reverse(element);
        values[i] = static_cast<Value>(convert(bits_as<Element>(element)));
      }
    }
  };
};

struct TensorFile {
  std::map<std::string, StoredTensor> tensors;
  std::map<std::string, std::string> metadata;
  std::vector<std::shared_ptr<const void>> storage;  // It owns the tensors that are in memory.
};

}  // namespace ringbench
