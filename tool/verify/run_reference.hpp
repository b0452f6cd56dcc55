// These functions describe a case to the reference, and run it for chosen rows on several threads.
#pragma once

#include "reference/attention.hpp"
#include "tool/base/parallel_for.hpp"
#include "tool/verify/inputs.hpp"

namespace ringbench {

reference::MaskRules mask_rules_of(const Case& c);
void set_edges(reference::MaskRules& rules, const MaskEdges& edges);

// Reads q, k, v or dout as attention means them: fp8 keys and values times their scales, and latent
// values from the keys, unless `inputs` has a v. It refers to `inputs` and `parallel`.
reference::Reader exact_reader(const Case& c, const Inputs& inputs, TensorId tensor,
                               const ParallelFor& parallel);

// The readers of q, k, v and dout refer to `inputs` and `parallel`. They are unset for a layer,
// which makes those tensors itself.
reference::Attention reference_attention(const Case& c, const Inputs& inputs, reference::Mask mask,
                                         const ParallelFor& parallel);

// The queries of one batch row and one KV head read the same keys.
struct HeadGroup {
  int64_t batch = 0;
  int64_t kv_head = 0;

  auto operator<=>(const HeadGroup&) const = default;
};

inline HeadGroup group_of_query(const Case& c, const RowId& query) {
  return {.batch = query.batch, .kv_head = query.head / c.group()};
}
inline HeadGroup group_of_key(const RowId& key) {
  return {.batch = key.batch, .kv_head = key.head};
}

// Some rows of one group, which the reference computes in one call.
struct RowTask {
  HeadGroup group;
  std::vector<size_t> indices;  // These say where the rows are in the list that was given.
  std::vector<reference::Row> rows;
};

std::vector<RowTask> query_tasks(const Case& c, std::span<const RowId> queries, int threads);
std::vector<RowTask> key_tasks(std::span<const RowId> keys, int threads);

// Finds the queries of one group that can see some keys, without a look at all the others.
class QueriesByReach {
 public:
  // `queries` must outlive this.
  QueriesByReach(const reference::Mask& mask, std::span<const reference::Softmax> queries);

  // The result is in the order of the tokens, and may hold other queries too.
  std::vector<const reference::Softmax*> near(std::span<const reference::Row> keys) const;

 private:
  static constexpr size_t kRun = 64;
  std::vector<const reference::Softmax*> queries_;
  std::vector<reference::Reach> run_reaches_;  // Each covers the reaches of kRun queries.
};

// The reference has its own type for a row, because it shares no code with the tool.
inline reference::Row to_reference(const RowId& row) {
  return {.batch = row.batch, .token = row.token, .head = row.head};
}
inline RowId from_reference(const reference::Row& row) {
  return {.batch = row.batch, .token = row.token, .head = row.head};
}

}  // namespace ringbench
