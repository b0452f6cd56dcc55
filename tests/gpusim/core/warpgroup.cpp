#include "tests/gpusim/core/warpgroup.hpp"

#include <algorithm>

namespace gpusim {

void Warpgroup::issue(int warp, Reads reads) {
  pending_[warp % kWarpgroupWarps].push_back(std::move(reads));
}

bool Warpgroup::try_wait(size_t count, int warp, SharedMemory& shared) {
  const auto agent = static_cast<uint8_t>(kFirstWarpgroupAgent + warp / kWarpgroupWarps);
  const auto is_behind = [&](const std::deque<Reads>& pending) {
    return finish_times_.size() + pending.size() < count;
  };
  if (std::ranges::any_of(pending_, is_behind)) return false;
  while (finish_times_.size() < count) {
    for (std::deque<Reads>& pending : pending_) {
      shared.finish_wgmma_reads(pending.front().lines, pending.front().issued, agent);
      pending.pop_front();
    }
    finish_times_.push_back(shared.order().tick());
  }
  if (count > 0) shared.order().observe(warp, agent, finish_times_[count - 1]);
  return true;
}

}  // namespace gpusim
