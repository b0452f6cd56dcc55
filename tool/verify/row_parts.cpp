#include "tool/verify/row_parts.hpp"

#include "kernels/random.hpp"
#include "reference/vectors.hpp"

namespace ringbench {

std::vector<bool> rows_with_parts(std::span<const RowId> rows, const std::vector<bool>& candidates,
                                  const Splits& splits, int64_t dim) {
  constexpr int64_t kMostElements = 12 << 20;
  constexpr int64_t kMostRows = 1024;
  constexpr int64_t kPartOverhead = 16;  // A RowPart and its allocation take this many floats.
  std::vector<bool> chosen(rows.size());
  if (splits.empty()) return chosen;
  // Room is counted for at least three whole splits, so that one more changes no row's test.
  int64_t shards = 0;
  for (const Split& split : splits) shards += split.shards;
  shards = std::max<int64_t>(shards, 3 * int64_t{kMostShards});

  // A stride could fall in step with the heads or with stripes, so the rows are ordered by a hash.
  std::vector<std::pair<uint64_t, size_t>> order;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (candidates[i])
      order.emplace_back(row_key(0, rows[i].batch, rows[i].token, rows[i].head), i);
  }
  std::ranges::sort(order);
  const int64_t room = std::min(kMostElements / (shards * (dim + kPartOverhead)), kMostRows);
  for (int64_t n = 0; n < std::min(room, std::ssize(order)); ++n) chosen[order[n].second] = true;
  return chosen;
}

PartCollector::PartCollector(const Splits& splits, TensorId tensor, const RowTask& task,
                             const std::vector<bool>& wanted)
    : splits_(splits),
      tensor_(tensor),
      other_side_(opposite(side_of(tensor))),
      by_row_(task.indices.size()) {
  for (size_t n = 0; n < by_row_.size(); ++n) {
    if (!wanted[task.indices[n]]) continue;
    for (const Split& split : splits) by_row_[n].emplace_back(split.shards);
  }
}

void PartCollector::add(const reference::Term& term) {
  constexpr double kNegligible = 1e-30;  // Smaller terms would make the sums subnormal, and slow.
  std::vector<std::vector<RowPart>>& by_split = by_row_[term.row];
  if (by_split.empty() || std::abs(term.weight * term.norm) < kNegligible) return;
  const double* vector = term.vector.data();
  for (size_t s = 0; s < splits_.size(); ++s) {
    RowPart& part = by_split[s][splits_[s].of(other_side_)[term.token]];
    if (part.count++ == 0) part.value.resize(term.vector.size());
    part.weight += term.weight;
    part.squared_terms += reference::square(term.weight * term.norm);
    float* sum = part.value.data();
#pragma omp simd
    for (size_t d = 0; d < term.vector.size(); ++d)
      sum[d] += static_cast<float>(term.weight * vector[d]);
  }
}

void PartCollector::move_into(size_t n, ExpectedRow& row) {
  row.parts = std::move(by_row_[n]);
  if (tensor_ != TensorId::out) return;
  // The weights sum to 1, so more of one shard means less of the whole.
  for (std::vector<RowPart>& parts : row.parts) {
    for (RowPart& part : parts) {
      for (size_t d = 0; d < part.value.size(); ++d)
        part.value[d] -= static_cast<float>(part.weight * row.value[d]);
    }
  }
}

}  // namespace ringbench
