#include "tool/plan/view.hpp"

#include <algorithm>
#include <array>

namespace ringbench {
namespace {

// In a buffer of `rows` tokens a batch row, and `width` elements a token.
Strides strides_of(const Shape& shape, int64_t rows, int64_t width, Layout layout) {
  if (layout == Layout::sbhd) return {width, shape.batch * width, shape.dim};
  if (layout == Layout::bhsd) return {rows * width, shape.dim, rows * shape.dim};
  return {rows * width, width, shape.dim};
}

}  // namespace

View View::rows(int64_t first, int64_t last) const {
  View part = *this;
  part.offset += first * strides.row;
  part.shape.rows = last - first;
  return part;
}

View View::heads(const Heads& part) const {
  View view = *this;
  view.offset += part.first * strides.head;
  view.shape.heads = part.size();
  return view;
}

Span View::span() const {
  if (shape.elements() == 0) return {buffer, dtype};
  const int64_t last_row = strides.offset(shape.batch - 1, shape.rows - 1, shape.heads - 1);
  return {buffer, dtype, offset, last_row + shape.dim};
}

View dense_view(Buffer buffer, DType dtype, const Shape& shape, Layout layout) {
  return {buffer, dtype, 0, shape, strides_of(shape, shape.rows, shape.heads * shape.dim, layout)};
}

std::vector<View> packed_views(Buffer buffer, DType dtype, const std::vector<Shape>& shapes,
                               Layout layout) {
  int64_t rows = 0;
  int64_t width = 0;
  for (const Shape& shape : shapes) {
    rows = std::max(rows, shape.rows);
    width += shape.heads * shape.dim;
  }
  std::vector<View> views;
  views.reserve(shapes.size());
  int64_t before = 0;
  for (const Shape& shape : shapes) {
    const int64_t offset = layout == Layout::bhsd ? before * rows : before;
    views.push_back({buffer, dtype, offset, shape, strides_of(shape, rows, width, layout)});
    before += shape.heads * shape.dim;
  }
  return views;
}

Span span_of(std::span<const View> packed) {
  Span whole = packed.front().span();
  const Span last = packed.back().span();
  whole.count = last.offset + last.count - whole.offset;
  return whole;
}

View per_query_view(Buffer buffer, const Shape& queries) {
  return dense_view(buffer, DType::fp32, {queries.batch, queries.rows, queries.heads, 1},
                    Layout::bhsd);
}

KeyValues KeyValues::in_keys(const View& k, int64_t value_dim) {
  KeyValues kv{.k = k, .v = k, .latent = true};
  kv.v.shape.dim = value_dim;
  return kv;
}

std::vector<View> KeyValues::stored() const {
  if (latent) return {k};
  return {k, v};
}

std::vector<Span> KeyValues::spans() const {
  if (latent) return {k.span()};
  if (k.buffer != v.buffer) return {k.span(), v.span()};
  return {span_of(std::array{k, v})};
}

}  // namespace ringbench
