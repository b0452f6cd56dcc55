// This answers what RingRoute does, for a case with one document and with batch rows that are
// alike. It works out only the places that it is asked about, so a ring of thousands is quick to
// plan.
#pragma once

#include <atomic>

#include "tool/plan/holders.hpp"
#include "tool/plan/ring_schedule.hpp"

namespace ringbench {

class OneBandRoute {
 public:
  static bool suits(const Case& c, const Visibility& visibility);

  // It keeps the reference to the sharding.
  OneBandRoute(int ranks, const Visibility& visibility, const RingSharding& sharding);

  int reach(int place) const;
  int hops() const { return hops_; }
  int last_needed(int place) const;

 private:
  int find_reach(int place) const;

  const RingSharding& sharding_;
  int places_;
  Band band_;
  Band transposed_;
  Holders query_holders_;
  Holders key_holders_;
  // A step asks about the same few places many times. Each entry is one more than the place's
  // reach, or 0 until that is needed.
  mutable std::vector<std::atomic<int>> known_reaches_;
  int hops_ = 0;
};

}  // namespace ringbench
