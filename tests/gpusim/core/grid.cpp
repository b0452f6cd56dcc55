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
        block_{launch, memory, SharedMemory(launch.shared_bytes)},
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
  }

  KernelCounters counters() && {
    KernelCounters& totals = block_.totals;
    totals.name = launch_.entry->name;
    for (size_t pc = 0; pc < block_.sites.size(); ++pc) {
      const auto [executions, conflicts] = block_.sites[pc];
      totals.bank_conflicts += conflicts;
      if (conflicts > 0) totals.sites.push_back({quote(pc), executions, conflicts});
    }
    return std::move(totals);
  }

 private:
  void run_block(dim3 index) {
    block_.index = index;
    block_.shared.start_block();
    std::vector<Warp*> running;
    for (Warp& warp : warps_) {
      warp.start();
      running.push_back(&warp);
    }
    while (!running.empty()) {
      std::ranges::shuffle(running, random_);
      std::optional<uint32_t> barrier;
      for (Warp* warp : running) run_to_barrier(*warp, barrier);
      std::erase_if(running, [](const Warp* warp) { return warp->finished(); });
      block_.shared.sync_block();
    }
  }

  // `barrier` is the one at which the block's other warps wait, if any does.
  void run_to_barrier(Warp& warp, std::optional<uint32_t>& barrier) {
    try {
      const std::optional<uint32_t> reached = warp.run();
      if (barrier && reached && *barrier != *reached) {
        fail(cudaErrorLaunchTimeout, "deadlock: waits at barrier %u, and other warps at barrier %u",
             *reached, *barrier);
      }
      if (reached) barrier = reached;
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
