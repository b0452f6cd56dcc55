// Which accesses to a block's shared memory happen before which: a vector clock for each warp.
// What one lane has waited for counts for its whole warp.
#pragma once

#include <algorithm>
#include <vector>

#include "tests/gpusim/core/lanes.hpp"

namespace gpusim {

// An agent is a warp, several warps, the wgmma products of a warpgroup, or the TMA copies that
// complete on one mbarrier.
constexpr uint8_t kSeveral = 32;  // warps, or lanes of one warp
constexpr uint8_t kFirstWarpgroupAgent = 33;
constexpr uint8_t kFirstCopyAgent = 41;
constexpr uint8_t kAgents = 72;

// These stand for a lane.
constexpr uint8_t kTogether = 33;   // all of them, finished before any goes on
constexpr uint8_t kSomeLanes = 34;  // the unknown ones that write a row of stmatrix

constexpr uint32_t kInFlight = ~uint32_t{0};

struct Stamp {
  uint32_t time;
  uint8_t agent;
  uint8_t lane;
};

// Accesses before these times are in the past.
struct Horizon {
  std::array<uint32_t, kAgents> all{};
  std::array<uint64_t, kSeveral> one_lane{};  // by warp: time * kLanes + lane
  std::array<uint32_t, kSeveral> fenced{};    // by warp: in the past of the async proxy too

  void join(const Horizon& other);
};

class Order {
 public:
  explicit Order(int warps) : horizons_(warps) {}

  int warps() const { return static_cast<int>(horizons_.size()); }
  int warpgroups() const { return (warps() + kWarpgroupWarps - 1) / kWarpgroupWarps; }
  uint32_t now() const { return now_; }
  uint32_t tick() { return ++now_; }

  void start_block();
  void sync_block();
  void sync_warp(int warp) { horizons_[warp].all[warp] = tick(); }
  void fence_proxy(int warp);

  // A barrier carries the past of those who arrive to those who wait.
  void release_warp(int warp, Horizon& barrier);
  void release_thread(int thread, Horizon& barrier);
  void acquire(int warp, const Horizon& barrier) { horizons_[warp].join(barrier); }

  // The warp learns that what an asynchronous agent did before `time` is over.
  void observe(int warp, uint8_t agent, uint32_t time) {
    uint32_t& known = horizons_[warp].all[agent];
    known = std::max(known, time);
  }

  // `later` is a warp's.
  bool precedes(Stamp earlier, Stamp later) const {
    const Horizon& horizon = horizons_[later.agent];
    if (earlier.time < horizon.all[earlier.agent]) return true;
    if (earlier.agent >= kSeveral || earlier.time == kInFlight) return false;
    const bool together = earlier.lane == kTogether;
    if (earlier.agent == later.agent) return together || earlier.lane == later.lane;
    const uint64_t released = horizon.one_lane[earlier.agent];
    return earlier.time < released / kLanes && (together || earlier.lane == released % kLanes);
  }

  // Whether this warp's TMA and wgmma see a write that precedes them.
  bool is_fenced(Stamp write, int warp) const {
    return write.agent >= kSeveral || write.time < horizons_[warp].fenced[write.agent];
  }

 private:
  std::vector<Horizon> horizons_;
  uint32_t now_ = 0;
};

}  // namespace gpusim
