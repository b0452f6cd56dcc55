#include "tool/verify/needles.hpp"

#include <cmath>
#include <numeric>

#include "kernels/random.hpp"

namespace ringbench {
namespace {

// Beyond this many ranks, each query takes a different selection of them.
constexpr int kMostRanksAQuery = 16;

// Where a needle goes, and its score relative to the others.
using Needle = std::pair<int64_t, double>;

std::vector<Needle> needles_for(const Plan& plan, const RowId& query, uint64_t key) {
  const auto [first, last] = visible_keys(plan.visibility, query.batch, query.token);
  std::vector<Needle> needles;
  if (first == last) return needles;
  const int count = std::min(plan.ranks, kMostRanksAQuery);
  for (int i = 0; i < count; ++i) {
    const Shard shard =
        plan.keys(static_cast<int>((key % plan.ranks + i * plan.ranks / count) % plan.ranks));
    const int64_t visible = shard.rows_before(last) - shard.rows_before(first);
    if (visible == 0) continue;
    const uint64_t bits = derive(key, i);
    // Unequal scores, so that a merge with the wrong weights shows.
    needles.emplace_back(shard.token(shard.rows_before(first) + (bits >> 8) % visible),
                         -2 + 2.5 * (bits % 256) / 256);
  }
  for (const int64_t edge : {first - 1, first, last, last - 1}) needles.emplace_back(edge, 1);
  return needles;
}

}  // namespace

void plant_needles(const Case& c, const Plan& plan, const std::vector<RowId>& queries, Source& q,
                   Source& k) {
  if (c.scale == 0) return;
  const double height = std::log(c.seq_len) + 3;  // the haystack's LSE is about log(length) + 1/2
  const auto dim = static_cast<double>(c.head_dim);
  for (const RowId& query : queries) {
    // All of a needle query's elements are 1 or -1, so its length is known and never tiny.
    const uint64_t key = row_key(q.key, query.batch, query.token, query.head);
    std::vector<float>& direction = q.patches[query];
    for (int64_t d = 0; d < c.head_dim; ++d) direction.push_back(derive(key, d) % 2 == 0 ? 1 : -1);

    for (const auto& [token, lift] : needles_for(plan, query, key)) {
      if (token < 0 || token >= c.real_keys(query.batch)) continue;
      const RowId row{query.batch, token, query.head / c.group()};
      std::vector<float> values(c.head_dim);
      k.read(row, values);
      const double now = std::inner_product(values.begin(), values.end(), direction.begin(), 0.0);
      const double shift = std::clamp(((height + lift) / c.scale - now) / dim, -64.0, 64.0);
      for (int64_t d = 0; d < c.head_dim; ++d)
        values[d] += static_cast<float>(shift) * direction[d];
      k.patches[row] = std::move(values);
    }
  }
}

}  // namespace ringbench
