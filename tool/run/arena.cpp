#include "tool/run/arena.hpp"

namespace ringbench {

Arena::Arena(Device& device, const std::map<Buffer, int64_t>& sizes, const Borrowed& borrowed)
    : device_(device) {
  for (const auto& [buffer, size] : sizes) {
    void* data = borrowed.contains(buffer) ? borrowed.at(buffer) : allocate(size);
    buffers_[buffer] = {static_cast<std::byte*>(data), static_cast<size_t>(size)};
  }
}

void* Arena::address(const Span& span) const {
  return buffers_.at(span.buffer).data() + span.offset * size_of(span.dtype);
}

Tensor Arena::tensor(const View& view) const {
  if (!view) return {};
  return {address(view.span()), view.dtype, view.shape, view.strides};
}

void* Arena::allocate(int64_t bytes) {
  bytes_ += bytes;
  return owned_.emplace_back(device_.allocate(bytes)).get();
}

std::vector<std::span<std::byte>> Arena::regions() const {
  std::vector<std::span<std::byte>> regions;
  regions.reserve(buffers_.size());
  for (const auto& [buffer, region] : buffers_) regions.emplace_back(region);
  return regions;
}

}  // namespace ringbench
