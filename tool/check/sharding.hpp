// A Sharding is one way in which another implementation may have shared a case out among its ranks.
#pragma once

#include <array>

#include "tool/plan/plan.hpp"

namespace ringbench {

constexpr std::array<std::string_view, 3> kShardingNames = {"ring", "striped", "zigzag"};

// Says which rank holds each token of a sequence, and in which of its rows.
class TokenOwners {
 public:
  TokenOwners(int ranks, const std::function<Shard(int)>& shard_of);

  int ranks() const { return static_cast<int>(shards_.size()); }
  int owner(int64_t token) const { return owners_[token]; }
  int64_t row(int64_t token) const { return shards_[owner(token)].rows_before(token); }

  // The token that `rank` holds in the same row as `token`'s owner holds that, if it has such a
  // row. The rank may be any integer, and is counted round the ring.
  std::optional<int64_t> same_row_on(int rank, int64_t token) const;

  // These convert between a token and its place when the shards are laid end to end.
  int64_t place_of(int64_t token) const { return starts_[owner(token)] + row(token); }
  int64_t token_at(int64_t place) const;

 private:
  std::vector<Shard> shards_;
  std::vector<int64_t> starts_;  // Each shard begins at this place, and the last entry is the end.
  std::vector<uint16_t> owners_;
};

struct Sharding {
  std::string name;
  TokenOwners queries, keys;

  int ranks() const { return keys.ranks(); }
  const TokenOwners& of(TensorId tensor) const;
  std::string label() const;  // An example is "4 ranks, striped".

  // The ring step in which a query meets a key. It is 0 if they are on the same rank.
  int step(int64_t query, int64_t key) const {
    return (queries.owner(query) - keys.owner(key) + ranks()) % ranks();
  }
};

// Gives each kind of sharding over the case's ranks, with the case's own first. If the case has one
// rank, the true count is unknown, and the usual counts are taken.
std::vector<Sharding> likely_shardings(const Case& c);

}  // namespace ringbench
