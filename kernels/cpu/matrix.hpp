// Ranges and views of fp32 scratch memory, which is what the vector code works on.
#pragma once

#include <algorithm>

#include "kernels/portable.hpp"

namespace ringbench::cpu {

// [first, last)
struct Range {
  int64_t first = 0;
  int64_t last = 0;

  int64_t size() const { return last - first; }
  bool empty() const { return last <= first; }
  bool contains(Range other) const { return first <= other.first && other.last <= last; }
  Range within(Range other) const {
    return {std::max(first, other.first), std::min(last, other.last)};
  }
  Range counted_from(int64_t origin) const { return {first - origin, last - origin}; }

  // Cuts fall on multiples of `size`. This is what lies between cuts `index` and `index + 1`.
  Range tile(int64_t index, int64_t size) const {
    return within({index * size, (index + 1) * size});
  }
  // The indices of the tiles that are not empty.
  Range tiles(int64_t size) const {
    return empty() ? Range{} : Range{first / size, ceil_div(last, size)};
  }
};

struct Matrix {
  float* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t stride = 0;  // from row to row

  float* row(int64_t r) const { return data + r * stride; }
  Matrix sub_rows(Range range) const { return {row(range.first), range.size(), columns, stride}; }
  Matrix sub_columns(Range range) const { return {data + range.first, rows, range.size(), stride}; }
  Matrix corner(int64_t height, int64_t width) const { return {data, height, width, stride}; }
  void clear() const {
    for (int64_t r = 0; r < rows; ++r) std::fill_n(row(r), columns, 0.0F);
  }
};

// A product reads its left factor one word at a time, so that factor can lie either way round.
struct LeftFactor {
  const float* data = nullptr;
  int64_t row_stride = 0;
  int64_t depth_stride = 0;
};

inline LeftFactor upright(const Matrix& matrix) { return {matrix.data, matrix.stride, 1}; }
inline LeftFactor transposed(const Matrix& matrix) { return {matrix.data, 1, matrix.stride}; }

// target = scale * left * right + keep[column] * target. The product is summed from zero and only
// then added, so a long sum built of many products is summed in blocks.
struct Product {
  Matrix target;  // a whole number of vectors wide
  LeftFactor left;
  Matrix right;  // its rows are the depth
  float scale = 1.0F;
  const float* keep = nullptr;  // null overwrites
};

}  // namespace ringbench::cpu
