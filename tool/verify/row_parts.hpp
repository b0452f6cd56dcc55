// A PartCollector watches the reference add up rows, and keeps what each shard of the other side
// adds to them. A lost block then shows as an error that points along one of those parts.
#pragma once

#include "tool/verify/bounds.hpp"
#include "tool/verify/run_reference.hpp"
#include "tool/verify/splits.hpp"

namespace ringbench {

// Parts take much room, so this chooses an even scatter of the candidates that fits in tens of
// megabytes. The result says which of the rows are to have parts.
std::vector<bool> rows_with_parts(std::span<const RowId> rows, const std::vector<bool>& candidates,
                                  const Splits& splits, int64_t dim);

// It serves one task, and one of the reference's results.
class PartCollector {
 public:
  // `wanted` covers the whole list from which the task was made.
  PartCollector(const Splits& splits, TensorId tensor, const RowTask& task,
                const std::vector<bool>& wanted);

  void add(const reference::Term& term);

  // Gives the task's n-th row its parts, if it has any.
  void move_into(size_t n, ExpectedRow& row);

 private:
  const Splits& splits_;
  TensorId tensor_;
  Side other_side_;
  std::vector<std::vector<std::vector<RowPart>>> by_row_;
};

}  // namespace ringbench
