// Which block of keys each rank of a ring holds after each hop, and whether its queries see it.
#pragma once

#include "tool/plan/ring_schedule.hpp"
#include "tool/plan/shard_pairs.hpp"

namespace ringbench {

// Rings that run side by side hold the same tokens, so they share one route. A rank's place is its
// number within its ring. After `hop` hops, a place holds the block that `hop` places before it
// owns, unless no place from there on needs that block.
class RingRoute {
 public:
  RingRoute(int ranks, const Visibility& visibility, const RingSharding& sharding);

  int places() const { return static_cast<int>(keys_.size()); }
  std::span<const Shard> queries() const { return queries_; }
  std::span<const Shard> keys() const { return keys_; }
  const ShardPairs& pairs() const { return pairs_; }

  int owner(int place, int hop) const { return place < hop ? place - hop + places() : place - hop; }
  bool holds(int place, int hop) const { return reach_[owner(place, hop)] >= hop; }
  bool needs(int place, int hop) const { return pairs_.sees(place, owner(place, hop)); }

  // The hops that a place's own block makes, and the most that any does.
  int reach(int place) const { return reach_[place]; }
  int hops() const { return hops_; }

  // The last hop at which the place has work.
  int last_needed(int place) const { return last_needed_[place]; }

 private:
  std::vector<Shard> queries_;
  std::vector<Shard> keys_;
  ShardPairs pairs_;
  std::vector<int> reach_;
  std::vector<int> last_needed_;
  int hops_ = 0;
};

}  // namespace ringbench
