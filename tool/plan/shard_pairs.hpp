// Which shards of the queries see which shards of the keys, for all pairs of ranks at once.
//
// Asking `any_pairs` of each pair would search every document for each pair that sees nothing.
// This looks at each document once, and follows the tokens of only those that no other stands for.
#pragma once

#include "tool/plan/visibility.hpp"
#include "tool/plan/zigzag_document.hpp"

namespace ringbench {

class ShardPairs {
 public:
  // The shards are in the order of their ranks, as `sharding` or `zigzag_sharding` gives them. Each
  // rank may instead have all the queries. Only the keys at the positions `counted` are looked at.
  ShardPairs(const Visibility& visibility, std::span<const Shard> queries,
             std::span<const Shard> keys, const Stretch& counted = {0, kMaxLength});

  // Whether any query of the one shard sees any key of the other.
  bool sees(int64_t queries, int64_t keys) const { return seen_[queries][keys]; }

 private:
  std::vector<std::vector<bool>> seen_;
};

}  // namespace ringbench
