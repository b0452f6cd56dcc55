#include "tool/formats/tensors/tensor_bytes.hpp"

#include "tool/formats/tensors/file_range.hpp"

namespace ringbench {

TensorBytes TensorBytes::from(size_t offset) const {
  TensorBytes rest = *this;
  rest.offset_ += offset;
  rest.size_ -= offset;
  return rest;
}

const char* TensorBytes::data() const {
  return (range_ ? range_->bytes().data() : memory_) + offset_;
}

bool TensorBytes::operator==(const TensorBytes& other) const {
  return size_ == other.size_ && std::string_view(*this) == std::string_view(other);
}

}  // namespace ringbench
