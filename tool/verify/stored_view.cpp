#include "tool/verify/stored_view.hpp"

namespace ringbench {
namespace {

struct StoredAxis {
  int64_t extent = 1;
  int64_t stride = 0;
};

StoredAxis find_axis(const StoredTensor& tensor, std::string_view axes, char letter) {
  const size_t axis = axes.find(letter);
  if (axis == std::string_view::npos || tensor.shape[axis] == 1) return {};
  return {.extent = tensor.shape[axis], .stride = tensor.stride(axis)};
}

}  // namespace

StoredView::StoredView(std::shared_ptr<const StoredTensor> tensor, std::string_view axes)
    : tensor_(std::move(tensor)) {
  const StoredAxis batch = find_axis(*tensor_, axes, 'b');
  const StoredAxis rows = find_axis(*tensor_, axes, 's');
  const StoredAxis heads = find_axis(*tensor_, axes, 'h');
  const StoredAxis dim = find_axis(*tensor_, axes, 'd');
  shape_ = {.batch = batch.extent, .rows = rows.extent, .heads = heads.extent, .dim = dim.extent};
  strides_ = {.batch = batch.stride, .row = rows.stride, .head = heads.stride};
  element_stride_ = dim.stride;
}

StoredView StoredView::joined_by_head(std::vector<StoredView> parts) {
  StoredView joined = parts.front();
  joined.shape_.heads = 0;
  for (const StoredView& part : parts) joined.shape_.heads += part.shape_.heads;
  joined.parts_ = std::make_shared<const std::vector<StoredView>>(std::move(parts));
  return joined;
}

StoredView StoredView::split_into(int64_t heads) const {
  StoredView split = *this;
  split.shape_.heads = heads;
  split.shape_.dim = shape_.dim / heads;
  split.strides_.head = split.shape_.dim * element_stride_;
  return split;
}

}  // namespace ringbench
