// A StoredView reads a tensor of a file as [batch, rows, heads, dim], whatever the order of its
// axes and of its bytes.
#pragma once

#include <span>

#include "kernels/tensor.hpp"
#include "tool/formats/tensors/stored_tensor.hpp"
#include "tool/problem/case.hpp"

namespace ringbench {

class StoredView {
 public:
  // `axes` has a letter of "bshd" for each axis of the tensor. Those left out have extent 1.
  StoredView(std::shared_ptr<const StoredTensor> tensor, std::string_view axes)
      : tensor_(std::move(tensor)) {
    const Axis batch = find_axis(axes, 'b');
    const Axis rows = find_axis(axes, 's');
    const Axis heads = find_axis(axes, 'h');
    const Axis dim = find_axis(axes, 'd');
    shape_ = {.batch = batch.extent, .rows = rows.extent, .heads = heads.extent, .dim = dim.extent};
    strides_ = {.batch = batch.stride, .row = rows.stride, .head = heads.stride};
    element_stride_ = dim.stride;
  }

  const Shape& shape() const { return shape_; }

  // This makes it a RowReader.
  void operator()(const RowId& row, std::span<float> values) const {
    int64_t index = strides_.offset(row.batch, row.token, row.head);
    for (float& value : values) {
      value = static_cast<float>(tensor_->at(index));
      index += element_stride_;
    }
  }

 private:
  struct Axis {
    int64_t extent = 1;
    int64_t stride = 0;
  };

  Axis find_axis(std::string_view axes, char letter) const {
    const size_t axis = axes.find(letter);
    if (axis == std::string_view::npos) return {};
    return {.extent = tensor_->shape[axis], .stride = tensor_->stride(axis)};
  }

  std::shared_ptr<const StoredTensor> tensor_;
  Shape shape_;
  Strides strides_;
  int64_t element_stride_ = 0;
};

}  // namespace ringbench
