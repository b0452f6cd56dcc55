// Rounding is noise, and most bugs are not. These tests find an error that is too small for any one
// row's bound, but that many rows share. docs/validation.md gives their method.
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
