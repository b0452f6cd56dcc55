// A rank's memory for one case: the plan's buffers, and the tables that its kernels read.
#pragma once

#include <map>

#include "tool/device/device.hpp"
#include "tool/plan/view.hpp"

namespace ringbench {

class Arena {
 public:
  // Buffers that the caller already has on the device.
  using Borrowed = std::map<Buffer, void*>;

  Arena(Device& device, const std::map<Buffer, int64_t>& sizes, const Borrowed& borrowed);

  void* address(const Span& span) const;
  Tensor tensor(const View& view) const;  // It is absent if the view is.

  // Device memory that lasts as long as the arena.
  void* allocate(int64_t bytes);

  template <class T>
  const T* table(const std::vector<T>& values) {
    void* data = allocate(values.size() * sizeof(T));
    device_.copy_now(data, values.data(), values.size() * sizeof(T));
    return static_cast<const T*>(data);
  }

  std::vector<std::span<std::byte>> regions() const;  // There is one for each buffer.
  int64_t bytes() const { return bytes_; }

 private:
  Device& device_;
  std::map<Buffer, std::span<std::byte>> buffers_;
  std::vector<Memory> owned_;
  int64_t bytes_ = 0;
};

}  // namespace ringbench
