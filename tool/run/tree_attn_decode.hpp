// One decode step over keys and values that are already spread over the ranks (docs/library.md).
#pragma once

#include <optional>
#include <vector>

#include "../problem/errors.hpp"
#include "rank.hpp"

namespace ringbench {

struct DecodeOptions {
  std::optional<double> scale;  // If it is unset, the scale is 1 / sqrt(head dim).
  // How many of this rank's keys are real, in each batch row. If it is empty, all of them are.
  std::vector<int64_t> lengths;
};

// Every rank calls it with the same `q` and its own `k` and `v`, of any number of rows or none, and
// gets the attention of each query over all ranks' keys in `out`. The four share a dtype, are in
// the device's memory and are all dense bshd or all dense bhsd; none is copied. Bad arguments throw
// Error.
void tree_attn_decode(const Rank& rank, const Tensor& q, const Tensor& k, const Tensor& v,
                      const Tensor& out, const DecodeOptions& options = {});

}  // namespace ringbench
