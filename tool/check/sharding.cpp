#include "tool/check/sharding.hpp"

#include "tool/base/text.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/verify/sample.hpp"

namespace ringbench {

static_assert(kMaxRanks <= UINT16_MAX);

TokenOwners::TokenOwners(int ranks, const std::function<Shard(int)>& shard_of) : starts_{0} {
  for (int rank = 0; rank < ranks; ++rank) {
    starts_.push_back(starts_.back() + shards_.emplace_back(shard_of(rank)).size());
  }
  owners_.resize(starts_.back());
  for (int rank = 0; rank < ranks; ++rank) {
    for (int64_t row = 0; row < starts_[rank + 1] - starts_[rank]; ++row) {
      owners_[shards_[rank].token(row)] = rank;
    }
  }
}

std::optional<int64_t> TokenOwners::twin(int64_t token, int rank) const {
  const Shard& other = shards_[(rank % ranks() + ranks()) % ranks()];
  if (row(token) >= other.size()) return {};
  return other.token(row(token));
}

int64_t TokenOwners::token_at(int64_t place) const {
  const auto rank = std::ranges::upper_bound(starts_, place) - starts_.begin() - 1;
  return shards_[rank].token(place - starts_[rank]);
}

const TokenOwners& Sharding::of(TensorId result) const {
  return is_per_key(result) ? keys : queries;
}

std::string Sharding::label() const { return text("{}, {}", counted(ranks(), "rank"), name); }

Sharding sharding_of(const Case& c) {
  const Plan plan = plan_of(c);
  return {c.algorithm, {c.ranks, plan.queries}, {c.ranks, plan.keys}};
}

std::vector<Sharding> likely_shardings(const Case& c) {
  auto names = kShardingNames;
  std::ranges::partition(names, [&](std::string_view name) { return name == c.algorithm; });
  std::vector<Sharding> shardings;
  Case other = c;
  for (const int ranks : c.ranks > 1 ? std::vector{c.ranks} : std::vector{2, 4, 8, 3, 6, 16}) {
    for (const std::string_view name : names) {
      other.ranks = ranks;
      other.algorithm = name;
      if (!why_unsupported(other)) shardings.push_back(sharding_of(other));
    }
  }
  return shardings;
}

}  // namespace ringbench
