#include "tool/plan/view.hpp"

#include <algorithm>

namespace ringbench {

View View::rows(int64_t first, int64_t last) const {
  View part = *this;
  part.offset += first * strides.row;
  part.shape.rows = last - first;
  return part;
}

Span View::span() const {
  if (shape.elements() == 0) return {buffer, dtype};
  const int64_t last_row = strides.offset(shape.batch - 1, shape.rows - 1, shape.heads - 1);
  return {buffer, dtype, offset, last_row + shape.dim};
}

View dense_view(Buffer buffer, DType dtype, const Shape& shape, Layout layout) {
  return packed_views(buffer, dtype, {shape}, layout).front();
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
  int64_t before = 0;
  for (const Shape& shape : shapes) {
    View view{buffer, dtype, before, shape, {rows * width, width, shape.dim}};
    if (layout == Layout::sbhd) view.strides = {width, shape.batch * width, shape.dim};
    if (layout == Layout::bhsd) {
      view.offset = before * rows;
      view.strides = {rows * width, shape.dim, rows * shape.dim};
    }
    views.push_back(view);
    before += shape.heads * shape.dim;
  }
  return views;
}

View per_query_view(Buffer buffer, const Case& c, int64_t queries) {
  return dense_view(buffer, DType::fp32, {c.batch, queries, c.heads, 1}, Layout::bhsd);
}

std::vector<Span> KeyValues::spans() const {
  Span keys = k.span();
  const Span values = v.span();
  if (k.buffer != v.buffer) return {keys, values};
  keys.count = values.offset + values.count - keys.offset;
  return {keys};
}

}  // namespace ringbench
