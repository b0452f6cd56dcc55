#include "tool/plan/ring_route.hpp"

namespace ringbench {
namespace {

std::vector<Shard> shards_by_place(const std::function<Shard(int)>& shard_of, int ranks,
                                   int stride) {
  std::vector<Shard> shards;
  for (int rank = 0; rank < ranks; rank += stride) shards.push_back(shard_of(rank));
  return shards;
}

}  // namespace

RingRoute::RingRoute(int ranks, const Visibility& visibility, const RingSharding& sharding)
    : queries_(shards_by_place(sharding.queries, ranks, sharding.stride)),
      keys_(shards_by_place(sharding.keys, ranks, sharding.stride)),
      pairs_(visibility, queries_, keys_) {
  const auto last_hop = [&](auto wanted) {
    int hop = places() - 1;
    while (hop > 0 && !wanted(hop)) --hop;
    return hop;
  };
  for (int place = 0; place < places(); ++place) {
    const auto visitor = [&](int hop) { return owner(place, places() - hop); };
    reach_.push_back(last_hop([&](int hop) { return pairs_.sees(visitor(hop), place); }));
    last_needed_.push_back(last_hop([&](int hop) { return needs(place, hop); }));
  }
  hops_ = std::ranges::max(reach_);
}

}  // namespace ringbench
