// A Sharding is one way in which another implementation may have shared a case out among its ranks.
#pragma once

#include <array>

#include "tool/plan/plan.hpp"

namespace ringbench {

// `zigzag` is within each document, and `head-tail` is a zigzag over the whole sequence.
constexpr std::array<std::string_view, 4> kShardingNames = {"ring", "striped", "zigzag",
                                                            "head-tail"};

// Under this name the ranks split the query heads, and the keys are dealt to them.
constexpr std::string_view kDcpShards = "dcp";

// Says which rank holds each token of a sequence, and in which of its rows.
class TokenOwners {
 public:
  // Each rank's list has the token of each of its rows, or -1 for padding. A token that is on
  // several ranks belongs to the first of them, and one that is on none to rank 0.
  TokenOwners(int64_t length, std::vector<std::vector<int32_t>> tokens_by_rank);

  int ranks() const { return static_cast<int>(tokens_.size()); }
  int64_t length() const { return std::ssize(owners_); }
  const std::vector<int32_t>& tokens_of(int rank) const { return tokens_[rank]; }
  int owner(int64_t token) const { return owners_[token]; }
  int64_t row(int64_t token) const { return rows_[token]; }

  // The token that `rank` holds in the same row as `token`'s owner holds that, if it has such a
  // row. The rank may be any integer, and is counted round the ring.
  std::optional<int64_t> same_row_on(int rank, int64_t token) const;

  // These convert between a token and its place when the shards are laid end to end, without their
  // padding and with each token once.
  int64_t place_of(int64_t token) const { return places_[token]; }
  int64_t token_at(int64_t place) const { return in_shard_order_[place]; }

  bool operator==(const TokenOwners& other) const { return tokens_ == other.tokens_; }

 private:
  std::vector<std::vector<int32_t>> tokens_;
  std::vector<uint16_t> owners_;
  std::vector<int32_t> rows_, places_, in_shard_order_;
};

struct Sharding {
  std::string name;
  TokenOwners queries, keys;
  std::vector<Heads> heads;  // Each rank's query heads. It is empty if every rank has them all.

  int ranks() const { return keys.ranks(); }
  bool splits_heads() const { return !heads.empty(); }
  int owner_of_head(int64_t head) const;
  const TokenOwners& of(TensorId tensor) const;
  std::string label() const;  // An example is "4 ranks, striped".

  // The ring step in which a query meets a key. It is 0 if they are on the same rank.
  int step(int64_t query, int64_t key) const {
    return (queries.owner(query) - keys.owner(key) + ranks()) % ranks();
  }
};

// Shares out the case's tokens over `ranks` in the way that has this name, which is one of
// kShardingNames or kDcpShards. A zigzag starts afresh in each of `c.documents`. The result is
// unset if the case cannot be sharded so.
std::optional<Sharding> sharding_named(std::string_view name, Case c, int ranks);

}  // namespace ringbench
