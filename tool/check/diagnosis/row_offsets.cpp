#include "tool/check/diagnosis/row_offsets.hpp"

#include <utility>

namespace ringbench {

int64_t row_offset(const Shape& shape, Layout layout, const RowId& row) {
  switch (layout) {
    case Layout::bhsd:
      return (row.batch * shape.heads + row.head) * shape.rows + row.token;
    case Layout::sbhd:
      return (row.token * shape.batch + row.batch) * shape.heads + row.head;
    case Layout::bshd:
      break;
  }
  return (row.batch * shape.rows + row.token) * shape.heads + row.head;
}

RowId row_at_offset(const Shape& shape, Layout layout, int64_t offset) {
  const auto next = [&offset](int64_t extent) {
    return std::exchange(offset, offset / extent) % extent;
  };
  RowId row;
  if (layout == Layout::bhsd) row.token = next(shape.rows);
  row.head = next(shape.heads);
  if (layout == Layout::bshd) row.token = next(shape.rows);
  row.batch = next(shape.batch);
  if (layout == Layout::sbhd) row.token = next(shape.rows);
  return row;
}

}  // namespace ringbench
