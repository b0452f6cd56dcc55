// A stored tensor as [batch, rows, heads, dim], whatever the order of its axes and of its bytes.
#pragma once

#include <span>

#include "kernels/tensor.hpp"
#include "tool/verify/tensor_set.hpp"

namespace ringbench {

class Grid {
 public:
  // `axes` has a letter of "bshd" for each axis of the tensor. Those left out have extent 1.
  Grid(std::shared_ptr<const StoredTensor> tensor, std::string_view axes)
      : tensor_(std::move(tensor)) {
    const auto extent = [&](char letter) {
      const size_t axis = axes.find(letter);
      return axis < axes.size() ? tensor_->shape[axis] : 1;
    };
    const auto stride = [&](char letter) {
      const size_t axis = axes.find(letter);
      return axis < axes.size() ? tensor_->stride(axis) : 0;
    };
    shape_ = {extent('b'), extent('s'), extent('h'), extent('d')};
    strides_ = {stride('b'), stride('s'), stride('h')};
    step_ = stride('d');
  }

  const Shape& shape() const { return shape_; }

  // A Grid is a RowReader.
  void operator()(const RowId& row, std::span<float> values) const {
    int64_t index = strides_.offset(row.batch, row.token, row.head);
    for (float& value : values) {
      value = static_cast<float>(tensor_->at(index));
      index += step_;
    }
  }

 private:
  std::shared_ptr<const StoredTensor> tensor_;
  Shape shape_;
  Strides strides_;
  int64_t step_ = 0;
};

}  // namespace ringbench
