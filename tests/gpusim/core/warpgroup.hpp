// What the wgmma products of a warpgroup's four warps read in shared memory.
//
// A product is one operation of the whole warpgroup. So a warp's wait for it lasts until all four
// have issued it, and then proves that its reads are over for all four. FlashAttention-3 relies on
// that when one thread frees a stage. The wait orders none of the other warps' own accesses.
#pragma once

#include <deque>

#include "tests/gpusim/core/shared_memory.hpp"

namespace gpusim {

class Warpgroup {
 public:
  // One warp's part of a product.
  struct Reads {
    std::vector<uint32_t> lines;
    uint32_t issued = 0;  // the time
  };

  void issue(int warp, Reads reads);

  // Waits for the block's first `count` products of this warpgroup. Returns false while one of its
  // warps has yet to issue them.
  bool try_wait(size_t count, int warp, SharedMemory& shared);

 private:
  std::array<std::deque<Reads>, kWarpgroupWarps> pending_;
  std::vector<uint32_t> finish_times_;  // of each product that some warp has waited for
};

}  // namespace gpusim
