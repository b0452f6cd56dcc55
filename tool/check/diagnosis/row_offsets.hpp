// These convert between a row and where it lies in memory, to find offsets that have wrapped.
#pragma once

#include "tool/problem/tensors.hpp"

namespace ringbench {

// The place of a row among all those of a dense tensor in `layout`, and the row at a place.
int64_t row_offset(const Shape& shape, Layout layout, const RowId& row);
RowId row_at_offset(const Shape& shape, Layout layout, int64_t offset);

}  // namespace ringbench
