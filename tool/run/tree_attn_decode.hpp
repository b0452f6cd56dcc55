// One decode step over keys and values that are already spread over the ranks (docs/library.md).
#pragma once

#include "tool/run/executor.hpp"

namespace ringbench {

struct DecodeOptions {
  std::optional<double> scale;   // 1 / sqrt(head dim) if unset
  std::vector<int64_t> lengths;  // this rank's real keys in each batch row; empty: all of them
};

// Every rank calls it with the same `q` and its own `k` and `v`, of any number of rows or none, and
// gets the attention of each query over all ranks' keys in `out`. The four share a dtype, are in
// the device's memory and are all dense bshd or all dense bhsd; none is copied. Bad arguments throw
// Error.
void tree_attn_decode(const Rank& rank, const Tensor& q, const Tensor& k, const Tensor& v,
                      const Tensor& out, const DecodeOptions& options = {});

}  // namespace ringbench
