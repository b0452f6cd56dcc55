// The ways in which another implementation may have shared a case out among its ranks.
#pragma once

#include <array>

#include "tool/plan/plan.hpp"

namespace ringbench {

constexpr std::array<std::string_view, 3> kShardingNames = {"ring", "striped", "zigzag"};

// Which rank holds each token of a sequence.
class TokenOwners {
 public:
  TokenOwners(int ranks, const std::function<Shard(int)>& shard_of);

  int ranks() const { return static_cast<int>(shards_.size()); }
  int owner(int64_t token) const { return owners_[token]; }
  int64_t row(int64_t token) const { return shards_[owner(token)].rows_before(token); }

  // The token that `rank`, counted round the ring, holds in the same row, if it has that row.
  std::optional<int64_t> twin(int64_t token, int rank) const;

  // With the shards laid end to end: where a token is, and which token is at a place.
  int64_t place_of(int64_t token) const { return starts_[owner(token)] + row(token); }
  int64_t token_at(int64_t place) const;

 private:
  std::vector<Shard> shards_;
  std::vector<int64_t> starts_;
  std::vector<uint16_t> owners_;
};

struct Sharding {
  std::string name;
  TokenOwners queries, keys;

  int ranks() const { return keys.ranks(); }
  const TokenOwners& of(TensorId result) const;
  std::string label() const;  // "4 ranks, striped"

  // The ring step in which a query meets a key: 0 on its own rank.
  int step(int64_t query, int64_t key) const {
    return (queries.owner(query) - keys.owner(key) + ranks()) % ranks();
  }
};

Sharding sharding_of(const Case& c);

// Each kind over the case's ranks, its own first. With one rank, over the usual rank counts.
std::vector<Sharding> likely_shardings(const Case& c);

}  // namespace ringbench
