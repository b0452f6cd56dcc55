#include "tool/verify/needles.hpp"

#include <cmath>
#include <numeric>

#include "kernels/random.hpp"

namespace ringbench {
namespace {

// With more ranks than this, each query has needles on a different selection of them.
constexpr int kMostRanksAQuery = 16;

struct Needle {
  int64_t token = 0;
  double extra_score = 0;  // It is added to the score that all needles share.
};

std::vector<Needle> needles_for(const Plan& plan, const RowId& query, uint64_t key) {
  const auto [first, last] = visible_keys(plan.visibility, query.batch, query.token);
  std::vector<Needle> needles;
  if (first == last) return needles;
  const int count = std::min(plan.ranks, kMostRanksAQuery);
  for (int i = 0; i < count; ++i) {
    const auto rank = static_cast<int>((key % plan.ranks + i * plan.ranks / count) % plan.ranks);
    const Shard shard = plan.keys(rank);
    const int64_t first_row = shard.rows_before(first);
    const int64_t visible = shard.rows_before(last) - first_row;
    if (visible == 0) continue;
    const uint64_t bits = derive(key, i);
    // The scores are unequal, so that a merge with the wrong weights shows.
    needles.push_back({.token = shard.token(first_row + (bits >> 8) % visible),
                       .extra_score = -2 + 2.5 * (bits % 256) / 256});
  }
  for (const int64_t edge : {first - 1, first, last, last - 1})
    needles.push_back({.token = edge, .extra_score = 1});
  return needles;
}

// Moves a row of k along `query`, whose elements are all 1 or -1, until their product is `wanted`.
void turn_key(InputTensor& k, const RowId& row, const std::vector<float>& query, double wanted) {
  // A tiny scale must not make a key overflow. fp8 saturates, and needs all of its range.
  const double largest_shift = k.dtype == DType::fp8 ? kLargestE4m3 : 64;
  std::vector<float> values(query.size());
  k.read(row, values);
  const double product = std::inner_product(values.begin(), values.end(), query.begin(), 0.0);
  const double shift = std::clamp((wanted - product) / static_cast<double>(query.size()),
                                  -largest_shift, largest_shift);
  for (size_t d = 0; d < values.size(); ++d) values[d] += static_cast<float>(shift) * query[d];
  k.patches[row] = std::move(values);
}

}  // namespace

void plant_needles(const Case& c, const Plan& plan, const std::vector<RowId>& queries,
                   Inputs& inputs) {
  if (c.scale == 0) return;
  InputTensor& q = inputs.at(TensorId::q);
  const std::vector<float> k_scales = per_head_values(inputs, TensorId::k_scale);
  // The LSE of the other keys is about log(length) + 1/2, so a needle outweighs them all.
  const double score = std::log(c.seq_len) + 3;
  for (const RowId& query : queries) {
    // Every element of the query is 1 or -1, so its length is known and never tiny.
    const uint64_t key = row_key(q.key, query.batch, query.token, query.head);
    std::vector<float>& direction = q.patches[query];
    for (int64_t d = 0; d < c.head_dim; ++d) direction.push_back(derive(key, d) % 2 == 0 ? 1 : -1);

    for (const Needle& needle : needles_for(plan, query, key)) {
      if (needle.token < 0 || needle.token >= c.real_keys(query.batch)) continue;
      const RowId row{.batch = query.batch, .token = needle.token, .head = query.head / c.group()};
      const float k_scale = k_scales.empty() ? 1 : k_scales[row.head];
      if (k_scale == 0) continue;
      turn_key(inputs.at(TensorId::k), row, direction,
               (score + needle.extra_score) / (c.scale * k_scale));
    }
  }
}

}  // namespace ringbench
