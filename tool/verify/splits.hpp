// A Split divides the queries and the keys into shards. A small error that one shard's rows share,
// or one block that is lost, shows only if the rows are grouped as the faulty ranks had them.
#pragma once

#include "tool/plan/plan.hpp"

namespace ringbench {

enum class Side { queries, keys };

inline Side side_of(TensorId tensor) { return is_per_key(tensor) ? Side::keys : Side::queries; }
inline Side opposite(Side side) { return side == Side::keys ? Side::queries : Side::keys; }

inline int64_t tokens_on(Side side, const Case& c) {
  return side == Side::keys ? c.seq_len : c.query_len;
}

// More ranks than this share a shard with their neighbours.
constexpr int kMostShards = 64;

struct Split {
  int shards = 1;
  std::vector<uint8_t> of_query, of_key;  // These give each token's shard.
  // Names a shard's tokens, as in "rank 3's keys" or "queries 0-127".
  std::function<std::string(Side, int shard)> describe;

  const std::vector<uint8_t>& of(Side side) const { return side == Side::keys ? of_key : of_query; }
};

using Splits = std::vector<Split>;

// `rank_of` gives the rank that holds a token.
Split split_by_rank(const Case& c, int ranks, const std::function<int(Side, int64_t)>& rank_of);
Split split_of(const Case& c, const Plan& plan);

// Ranks that split the heads each have all the queries, so those are not named after a rank.
Split with_common_queries(Split split);

// These two need no knowledge of the ranks. Every usual sharding is made of runs or of stripes.
Split split_into_runs(const Case& c, int runs);
Split split_into_stripes(const Case& c, int stripes);

}  // namespace ringbench
