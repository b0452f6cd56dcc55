// A Survey is all that can be learnt of a CheckInput in linear time, before the reference runs.
#pragma once

#include "tool/check/output_scan.hpp"
#include "tool/verify/splits.hpp"

namespace ringbench {

struct Survey {
  // `input` must outlive this.
  Survey(const CheckInput& input, ParallelFor& parallel);

  reference::Mask mask;
  RowKinds kinds;
  // Only these queries add to the gradients. Each sees a key, and they are sorted.
  std::shared_ptr<const std::vector<RowId>> nonzero_dout_rows;
  std::map<TensorId, OutputCopies> copies;
  std::map<TensorId, OutputScan> scans;
  Splits splits;  // If the sharding is known, the first is by its ranks.
};

Split split_of(const Case& c, const Sharding& sharding);

}  // namespace ringbench
