// The bytes of one tensor. Those of a file are loaded only when they are first looked at, so a
// tensor of which only the shape is asked costs nothing.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace ringbench {

class FileRange;

class TensorBytes {
 public:
  TensorBytes() = default;

  // These three refer to memory that the caller keeps alive.
  TensorBytes(std::string_view memory) : memory_(memory.data()), size_(memory.size()) {}
  TensorBytes(const std::string& memory) : TensorBytes(std::string_view(memory)) {}
  TensorBytes(const char* memory, size_t size) : memory_(memory), size_(size) {}

  TensorBytes(std::shared_ptr<FileRange> range, size_t offset, size_t size)
      : range_(std::move(range)), offset_(offset), size_(size) {}

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  // It is null unless the bytes are a file's.
  FileRange* range() const { return range_.get(); }
  size_t offset() const { return offset_; }

  // The bytes from `offset` onwards. Nothing is loaded.
  TensorBytes from(size_t offset) const;

  // These three load the bytes.
  const char* data() const;
  operator std::string_view() const { return {data(), size_}; }
  bool operator==(const TensorBytes& other) const;

 private:
  const char* memory_ = nullptr;
  std::shared_ptr<FileRange> range_;
  size_t offset_ = 0;
  size_t size_ = 0;
};

}  // namespace ringbench
