#include "tests/gpusim/core/grid.hpp"

#include <algorithm>
#include <numeric>
#include <random>

#include "tests/gpusim/core/warp.hpp"
#include "tests/gpusim/fault.hpp"

namespace gpusim {
namespace {

class Grid {
 public:
  Grid(const Launch& launch, MemoryView& memory)
      : launch_(launch),
        block_{launch, memory,
               SharedMemory(launch.entry->shared_start, launch.shared_bytes,
                            static_cast<int>((volume(launch.block) + kLanes - 1) / kLanes))},
        random_(launch.seed) {
    block_.sites.resize(launch.program->code.size());
    for (uint64_t first = 0; first < volume(launch.block); first += kLanes) {
      warps_.emplace_back(block_, first / kLanes);
    }
  }

  // A stride that is coprime to the count visits each block once, with no list of them.
  void run() {
    const uint64_t count = volume(launch_.grid);
    uint64_t stride = random_() % count;
    while (std::gcd(stride, count) != 1) ++stride;
    for (uint64_t i = 0, index = random_() % count; i < count; ++i) {
      run_block(coordinates(index, launch_.grid));
      index = (index + stride) % count;
    }
    block_.bulk_stores.finish_launch();
  }

  KernelCounters counters() && {
    KernelCounters& totals = block_.totals;
    totals.name = launch_.entry->name;
    totals.blocks = static_cast<int64_t>(volume(launch_.grid));
    for (size_t pc = 0; pc < block_.sites.size(); ++pc) {
      const auto [executions, conflicts] = block_.sites[pc];
      totals.bank_conflicts += conflicts;
      if (conflicts > 0) totals.sites.push_back({quote(pc), executions, conflicts});
    }
    return std::move(totals);
  }

 private:
  // The next warp is drawn from those that have not stalled since any last got further.
  void run_block(dim3 index) {
    block_.start(index);
    std::vector<Warp*> running;
    for (Warp& warp : warps_) {
      warp.start();
      running.push_back(&warp);
    }
    for (size_t untried = running.size(); untried > 0;) {
      std::swap(running[random_() % untried], running[untried - 1]);
      Warp& warp = *running[--untried];
      bool advanced = false;
      naming(warp, [&] { advanced = warp.run(); });
      if (warp.finished()) {
        block_.barriers.note_exit();
        std::erase(running, &warp);
      }
      if (advanced) untried = running.size();
    }
    if (!running.empty()) report_deadlock(*std::ranges::min(running));
    check_ending();
  }

  void report_deadlock(const Warp& warp) {
    naming(warp, [&] {
      block_.mbarriers.check_byte_counts();
      fail(cudaErrorLaunchTimeout, "deadlock: waits at %s %u, and no other warp can go on",
           warp.obstacle().kind, warp.obstacle().number);
    });
  }

  void check_ending() {
    naming(warps_.front(), [&] {
      block_.mbarriers.finish_block();
      block_.bulk_stores.finish_block();
    });
    for (size_t i = 0; i < warps_.size(); ++i) {
      const Products& products = warps_[i].products();
      const size_t last = i | (kWarpgroupWarps - 1);  // of its warpgroup
      const uint64_t common = last < warps_.size() ? warps_[last].products().signature() : 0;
      naming(warps_[i], [&] {
        if (products.in_flight()) {
          fail(cudaErrorLaunchFailure, "missing async wait: exits with a wgmma in flight");
        }
        if (products.signature() != common) {
          fail(cudaErrorIllegalInstruction, "the warps of a warpgroup differ in their wgmma");
        }
      });
    }
  }

  // Adds to a fault where the warp is.
  template <class Action>
  void naming(const Warp& warp, Action action) {
    try {
      action();
    } catch (const Fault& fault) {
      const dim3 index = block_.index;
      fail(fault.code, "%s; block (%u, %u, %u), thread %d, %s", fault.what(), index.x, index.y,
           index.z, warp.thread(), quote(warp.pc()).c_str());
    }
  }

  std::string quote(size_t pc) const { return launch_.entry->quote(launch_.program->source[pc]); }

  const Launch& launch_;
  Block block_;
  std::vector<Warp> warps_;
  std::mt19937_64 random_;
};

}  // namespace

KernelCounters run_grid(const Launch& launch, MemoryView& memory) {
  Grid grid(launch, memory);
  grid.run();
  return std::move(grid).counters();
}

}  // namespace gpusim
