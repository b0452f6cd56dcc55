#include "tool/check/sharding.hpp"

#include "tool/base/text.hpp"
#include "tool/plan/algorithms.hpp"

namespace ringbench {

static_assert(kMaxRanks <= UINT16_MAX);

TokenOwners::TokenOwners(int ranks, const std::function<Shard(int)>& shard_of) : starts_{0} {
  for (int rank = 0; rank < ranks; ++rank) {
    shards_.push_back(shard_of(rank));
    starts_.push_back(starts_.back() + shards_.back().size());
  }
  owners_.resize(starts_.back());
  for (int rank = 0; rank < ranks; ++rank) {
    for (int64_t row = 0; row < starts_[rank + 1] - starts_[rank]; ++row) {
      owners_[shards_[rank].token(row)] = rank;
    }
  }
}

std::optional<int64_t> TokenOwners::same_row_on(int rank, int64_t token) const {
  const Shard& other = shards_[(rank % ranks() + ranks()) % ranks()];
  if (row(token) >= other.size()) return {};
  return other.token(row(token));
}

int64_t TokenOwners::token_at(int64_t place) const {
  const auto rank = std::ranges::upper_bound(starts_, place) - starts_.begin() - 1;
  return shards_[rank].token(place - starts_[rank]);
}

const TokenOwners& Sharding::of(TensorId tensor) const {
  return is_per_key(tensor) ? keys : queries;
}

std::string Sharding::label() const { return text("{}, {}", counted(ranks(), "rank"), name); }

std::vector<Sharding> likely_shardings(const Case& c) {
  auto names = kShardingNames;
  std::ranges::partition(names, [&](std::string_view name) { return name == c.algorithm; });
  std::vector<int> rank_counts = {c.ranks};
  if (c.ranks == 1) rank_counts = {2, 4, 8, 3, 6, 16};
  std::vector<Sharding> shardings;
  Case other = c;
  for (const int ranks : rank_counts) {
    for (const std::string_view name : names) {
      other.ranks = ranks;
      other.algorithm = name;
      if (why_unsupported(other)) continue;
      const Plan plan = plan_of(other);
      shardings.push_back({.name = other.algorithm,
                           .queries = TokenOwners(ranks, plan.queries),
                           .keys = TokenOwners(ranks, plan.keys)});
    }
  }
  return shardings;
}

}  // namespace ringbench
