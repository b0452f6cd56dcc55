// Rounding is noise, and most bugs are not. These tests find an error that is too small for any one
// row's bound, but that many rows share. They regress the errors on two kinds of direction, with
// each row weighted by the inverse of its variance.
//
// - The exact row shows a wrong factor. It is tried on all rows, on each head, batch row and shard,
//   and on 2 to 16 runs or stripes. A slope fails beyond the rows' bias and five deviations.
// - What one shard of the other side adds to the row shows a lost or repeated block. It is tried on
//   each shard. A slope fails beyond 0.3, the bias and six deviations. A part counts only where a
//   running sum in the dtype could not have dropped it.
//
// The deviation takes each row's own error as independent of the others', and delta's error as
// common to a head's keys. What the fit leaves over is added, so a noisier kernel gets a wider
// margin.
#pragma once

#include "tool/verify/bounds.hpp"
#include "tool/verify/splits.hpp"

namespace ringbench {

// A row that has been compared with the reference.
struct ComparedRow {
  RowId id;
  int rank = 0;
  const ExpectedRow* expected = nullptr;
  std::span<const float> actual;
};

struct SharedError {
  std::string words;         // An example is "a factor of 1.02 on rank 3's keys".
  double excess = 0;         // Its size over what rounding explains, which is above 1.
  std::vector<size_t> rows;  // These of the compared rows share it.
};

// Looks for a wrong factor on a group of rows, and for a block that has the wrong weight in them.
// `splits` are those of the rows' parts. The result is the clearest error, if there is any.
std::optional<SharedError> find_shared_error(const Case& c, TensorId tensor,
                                             std::span<const ComparedRow> rows,
                                             const Splits& splits);

}  // namespace ringbench
