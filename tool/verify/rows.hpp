// These are the ways in which verify/ and check/ read a tensor and walk through its rows.
#pragma once

#include <cmath>
#include <functional>
#include <span>
#include <utility>

#include "tool/problem/tensors.hpp"

namespace ringbench {

// Fills the span with the values of one row.
using RowReader = std::function<void(const RowId&, std::span<float>)>;

inline double norm_of(std::span<const float> row) {
  const float* values = row.data();
  double squares = 0;
#pragma omp simd reduction(+ : squares)
  for (size_t d = 0; d < row.size(); ++d) squares += double{values[d]} * values[d];
  return std::sqrt(squares);
}

// Visits the rows in sorted order.
template <class Visit>
void for_each_row(const Shape& shape, Visit visit) {
  for (RowId row; row.batch < shape.batch; ++row.batch) {
    for (row.token = 0; row.token < shape.rows; ++row.token) {
      for (row.head = 0; row.head < shape.heads; ++row.head) visit(std::as_const(row));
    }
  }
}

// Visits the rows of a case's tensor that are not padding, in sorted order.
template <class Visit>
void for_each_real_row(const Case& c, TensorId tensor, Visit visit) {
  const Shape shape = shape_of(c, tensor);
  for (RowId row; row.batch < shape.batch; ++row.batch) {
    const int64_t tokens = real_rows(c, tensor, row.batch);
    for (row.token = 0; row.token < tokens; ++row.token) {
      for (row.head = 0; row.head < shape.heads; ++row.head) visit(std::as_const(row));
    }
  }
}

}  // namespace ringbench
