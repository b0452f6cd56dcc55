// These functions describe a case to the reference, and run it for chosen rows on several threads.
#pragma once

#include "reference/attention.hpp"
#include "tool/base/parallel_for.hpp"
#include "tool/verify/inputs.hpp"

namespace ringbench {

// The readers of q, k, v and dout refer to `inputs` and `parallel`. They are unset for a layer,
// which makes those tensors itself.
reference::Attention reference_attention(const Case& c, const Inputs& inputs,
                                         const ParallelFor& parallel);

// The queries of one batch row and one KV head read the same keys.
struct HeadGroup {
  int64_t batch = 0;
  int64_t kv_head = 0;

  auto operator<=>(const HeadGroup&) const = default;
};

// The rows are in the order in which they were asked for.
struct ReferenceRows {
  std::vector<reference::Query> queries;
  std::vector<reference::Key> keys;
  std::vector<double> query_noise;  // This is each query's fp32_noise.
  double key_noise = 0;             // This is the largest of those.
};

// The keys' gradients are right only if `queries` holds every row whose dout is not zero.
ReferenceRows run_reference(const Case& c, const reference::Attention& attention,
                            const std::vector<RowId>& queries, const std::vector<RowId>& keys,
                            ParallelFor& parallel);

// The reference has its own type for a row, because it shares no code with the tool.
inline reference::Row to_reference(const RowId& row) {
  return {.batch = row.batch, .token = row.token, .head = row.head};
}
inline RowId from_reference(const reference::Row& row) {
  return {.batch = row.batch, .token = row.token, .head = row.head};
}

}  // namespace ringbench
