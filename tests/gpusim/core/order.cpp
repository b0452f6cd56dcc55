#include "tests/gpusim/core/order.hpp"

#include <algorithm>

namespace gpusim {

void Horizon::join(const Horizon& other) {
  const auto raise = [](auto& times, const auto& others) {
    for (size_t i = 0; i < times.size(); ++i) times[i] = std::max(times[i], others[i]);
  };
  raise(all, other.all);
  raise(one_lane, other.one_lane);
  raise(fenced, other.fenced);
}

// Time 0 is that of bytes which nobody has touched.
void Order::start_block() {
  now_ = 1;
  Horizon start;
  start.all.fill(now_);
  start.fenced.fill(now_);
  std::ranges::fill(horizons_, start);
}

void Order::sync_block() {
  Horizon joined;
  for (const Horizon& horizon : horizons_) joined.join(horizon);
  std::fill_n(joined.all.begin(), kSeveral + 1, tick());
  std::ranges::fill(horizons_, joined);
}

void Order::fence_proxy(int warp) {
  Horizon& horizon = horizons_[warp];
  for (int other = 0; other < warps(); ++other) {
    horizon.fenced[other] =
        std::max<uint64_t>(horizon.all[other], horizon.one_lane[other] / kLanes);
  }
  horizon.fenced[warp] = tick();
}

void Order::release_warp(int warp, Horizon& barrier) {
  barrier.join(horizons_[warp]);
  barrier.all[warp] = tick();
}

void Order::release_thread(int thread, Horizon& barrier) {
  barrier.join(horizons_[thread / kLanes]);
  barrier.one_lane[thread / kLanes] = uint64_t{tick()} * kLanes + thread % kLanes;
}

}  // namespace gpusim
