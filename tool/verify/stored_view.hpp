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
  // `axes` has a letter of "bshd" for each axis of the tensor. Those left out have extent 1, and an
  // axis of extent 1 broadcasts: any index reads its one place.
  StoredView(std::shared_ptr<const StoredTensor> tensor, std::string_view axes);

  // The same elements, where `d` holds that many heads side by side. They must divide it.
  StoredView split_into(int64_t heads) const;

  // The heads of each view follow those of the one before. They are alike in their other extents,
  // and `stored` gives the first one's tensor.
  static StoredView joined_by_head(std::vector<StoredView> parts);

  const Shape& shape() const { return shape_; }
  const StoredTensor& stored() const { return *tensor_; }

  // Reads a row from its element `first` onwards.
  template <class Value>
  void read(const RowId& row, int64_t first, std::span<Value> values) const {
    int64_t head = row.head;
    const StoredView* part = parts_ ? parts_->data() : this;
    while (parts_ && head >= part->shape_.heads) head -= part++->shape_.heads;
    const int64_t start = part->strides_.offset(row.batch, row.token, head);
    part->tensor_->read(start + first * part->element_stride_, part->element_stride_, values);
  }

  // This makes it a RowReader.
  void operator()(const RowId& row, std::span<float> values) const { read(row, 0, values); }

 private:
  std::shared_ptr<const StoredTensor> tensor_;
  Shape shape_;
  Strides strides_;
  int64_t element_stride_ = 0;
  std::shared_ptr<const std::vector<StoredView>> parts_;  // It is set only if the view is joined.
};

}  // namespace ringbench
