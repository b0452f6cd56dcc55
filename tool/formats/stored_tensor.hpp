// A tensor as it lies in a file.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "kernels/dtype.hpp"

namespace ringbench {

enum class Stored { bf16, fp16, fp32, fp64, int32, int64, other };

constexpr Stored stored_as(DType dtype) {
  return dtype == DType::bf16 ? Stored::bf16 : dtype == DType::fp16 ? Stored::fp16 : Stored::fp32;
}

struct StoredTensor {
  Stored type = Stored::other;
  std::vector<int64_t> shape;
  std::string_view bytes;  // little-endian, last dimension fastest, with any alignment

  bool is_float() const { return type <= Stored::fp64; }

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
    T value;
    std::memcpy(&value, bytes.data() + index * sizeof(T), sizeof(T));
    return value;
  }
};

struct TensorFile {
  std::map<std::string, StoredTensor> tensors;
  std::map<std::string, std::string> metadata;
  std::vector<std::shared_ptr<const void>> storage;  // keeps the tensors' bytes alive
};

}  // namespace ringbench
