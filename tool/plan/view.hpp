// A plan speaks of a tensor as a view: a place in a named buffer, with no address.
#pragma once

#include <span>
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

// Heads [first, last).
struct Heads {
  int64_t first = 0;
  int64_t last = 0;

  int64_t size() const { return last - first; }
  // The KV heads that these query heads read.
  Heads read(int64_t group) const { return {first / group, ceil_div(last, group)}; }
};

struct View {
  Buffer buffer;
  DType dtype = DType::fp32;
  int64_t offset = 0;  // in elements
  Shape shape;
  Strides strides;

  explicit operator bool() const { return !buffer.name.empty(); }
  View rows(int64_t first, int64_t last) const;
  View heads(const Heads& part) const;
  Span span() const;  // from the first element to the last, gaps included
};

View dense_view(Buffer buffer, DType dtype, const Shape& shape, Layout layout = Layout::bshd);

// Tensors of one batch size that share a buffer, side by side within each token (within each batch
// row for bhsd). The buffer has as many rows as the longest of them.
std::vector<View> packed_views(Buffer buffer, DType dtype, const std::vector<Shape>& shapes,
                               Layout layout);

// From the first to the last element of views that were packed together.
Span span_of(std::span<const View> packed);

// One fp32 number a query and head, as [batch, heads, queries]: the form of an LSE.
View per_query_view(Buffer buffer, const Shape& queries);

struct StateView {
  View out;
  View lse;
};

// Keys and values, or their gradients.
struct KeyValues {
  View k;
  View v;
  bool latent = false;  // `v` is the first columns of `k`, so whatever moves `k` moves both.

  static KeyValues in_keys(const View& k, int64_t value_dim);

  KeyValues rows(int64_t first, int64_t last) const {
    return {k.rows(first, last), v.rows(first, last), latent};
  }
  KeyValues heads(const Heads& part) const { return {k.heads(part), v.heads(part), latent}; }
  // The views that take up memory, which are those to copy.
  std::vector<View> stored() const;
  // What a transfer carries: one span if the two share a buffer.
  std::vector<Span> spans() const;
};

// What multiplies fp8 keys and values, with one number for each of their heads. Both views are
// absent for any other dtype.
struct KvScales {
  View k;
  View v;

  KvScales heads(const Heads& part) const { return {k.heads(part), v.heads(part)}; }
};

}  // namespace ringbench
