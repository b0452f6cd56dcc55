// Tensors as a plan speaks of them: places in named buffers, with no addresses.
#pragma once

#include <string_view>
#include <vector>

#include "kernels/tensor.hpp"
#include "tool/problem/case.hpp"

namespace ringbench {

// A rank's buffer. Naming it makes it exist, as large as its largest use.
struct Buffer {
  std::string_view name;  // a literal
  int slot = 0;

  auto operator<=>(const Buffer&) const = default;
};

// Consecutive elements of a buffer.
struct Span {
  Buffer buffer;
  DType dtype = DType::fp32;
  int64_t offset = 0;
  int64_t count = 0;

  int64_t bytes() const { return count * size_of(dtype); }
  Span half(int index) const {
    return index == 0 ? Span{buffer, dtype, offset, count / 2}
                      : Span{buffer, dtype, offset + count / 2, count - count / 2};
  }
};

struct View {
  Buffer buffer;
  DType dtype = DType::fp32;
  int64_t offset = 0;  // in elements
  Shape shape;
  Strides strides;

  explicit operator bool() const { return !buffer.name.empty(); }
  View rows(int64_t first, int64_t last) const;
  Span span() const;  // from the first element to the last, gaps included
};

View dense_view(Buffer buffer, DType dtype, const Shape& shape, Layout layout = Layout::bshd);

// Tensors of one batch size that share a buffer, side by side within each token (within each batch
// row for bhsd). The buffer has as many rows as the longest of them.
std::vector<View> packed_views(Buffer buffer, DType dtype, const std::vector<Shape>& shapes,
                               Layout layout);

// One fp32 number a query and head, as [batch, heads, queries]: the form of an LSE.
View per_query_view(Buffer buffer, const Case& c, int64_t queries);

struct StateView {
  View out;
  View lse;
};

// Keys and values, or their gradients.
struct KeyValues {
  View k;
  View v;

  KeyValues rows(int64_t first, int64_t last) const {
    return {k.rows(first, last), v.rows(first, last)};
  }
  // What a transfer carries: one span if the two share a buffer.
  std::vector<Span> spans() const;
};

}  // namespace ringbench
