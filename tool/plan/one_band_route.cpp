#include "tool/plan/one_band_route.hpp"

namespace ringbench {
namespace {

// Goes through ranges of places that together hold all that the shard's tokens see as the band's
// queries, and returns the most that `hops_to` gives for any. No range is farther than `most`.
template <class Hops>
int farthest_seen(const Band& band, const Shard& shard, const Holders& holders, int64_t most,
                  Hops hops_to) {
  int64_t hops = 0;
  const auto look_from = [&](const Stretch& run) {
    holders.for_each_range(band.seen_by(run),
                           [&](const Stretch& places) { hops = std::max(hops, hops_to(places)); });
  };
  if (shard.borders) {
    for (const Stretch& run : ZigzagDocument({0, shard.end}, shard.period).runs_of(shard.phase))
      look_from(run);
  } else if (shard.period > 1) {
    if (band.has_runs()) {
      // Runs only narrow a window, so the search through their long repeat can stop at its reach.
      Band window = band;
      window.back_steps = window.ahead_steps = {};
      most = farthest_seen(window, shard, holders, most, hops_to);
    }
    const Stretch around = telling_queries(band, band.key_end, shard.period);
    for (int64_t first = around.begin / shard.period * shard.period + shard.phase;
         first < around.end && hops < most; first += shard.period) {
      look_from({first, first + shard.chunk});
    }
  } else {
    look_from({shard.begin, shard.end});
  }
  return static_cast<int>(hops);
}

}  // namespace

bool OneBandRoute::suits(const Case& c, const Visibility& visibility) {
  return c.documents.empty() && visibility.rows.size() == 1;
}

OneBandRoute::OneBandRoute(int ranks, const Visibility& visibility, const RingSharding& sharding)
    : sharding_(sharding),
      places_(ranks / sharding.stride),
      band_(visibility.bands(0).front()),
      transposed_(band_.transposed()),
      query_holders_(sharding.queries(ranks - 1), places_),
      key_holders_(sharding.keys(ranks - 1), places_),
      known_reaches_(places_) {
  for (int place = 0; place < places_ && hops_ < places_ - 1; ++place)
    hops_ = std::max(hops_, reach(place));
}

int OneBandRoute::reach(int place) const {
  std::atomic<int>& known = known_reaches_[place];
  if (known == 0) known.store(find_reach(place) + 1, std::memory_order_relaxed);
  return known - 1;
}

// A block comes to the places before its own only after it has passed the last.
int OneBandRoute::find_reach(int place) const {
  const auto hops_to = [&](const Stretch& visitors) {
    if (visitors.begin >= place) return visitors.end - 1 - place;
    return std::min<int64_t>(visitors.end, place) - 1 + places_ - place;
  };
  return farthest_seen(transposed_, sharding_.keys(place * sharding_.stride), query_holders_,
                       places_ - 1, hops_to);
}

int OneBandRoute::last_needed(int place) const {
  const auto hops_from = [&](const Stretch& owners) {
    if (owners.end - 1 <= place) return place - owners.begin;
    return place + places_ - std::max<int64_t>(owners.begin, place + 1);
  };
  return farthest_seen(band_, sharding_.queries(place * sharding_.stride), key_holders_,
                       places_ - 1, hops_from);
}

}  // namespace ringbench
