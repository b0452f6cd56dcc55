// A warp: its registers, and where each of its lanes is in the program.
//
// Lanes that branch apart become separate paths. The path that is earliest in the program runs
// first, and paths that meet become one. Nothing relies on that: as on the hardware, only a .sync
// instruction brings lanes together for certain, by making them wait for one another.
#pragma once

#include <optional>
#include <type_traits>

#include "tests/gpusim/core/barriers.hpp"
#include "tests/gpusim/core/bulk_stores.hpp"
#include "tests/gpusim/core/grid.hpp"
#include "tests/gpusim/core/products.hpp"
#include "tests/gpusim/core/warpgroup.hpp"

namespace gpusim {

// What the warps of the running block share.
struct Block {
  struct Site {
    int64_t executions = 0;
    int64_t conflicts = 0;
  };

  const Launch& launch;
  MemoryView& global;
  SharedMemory shared;
  NamedBarriers barriers{shared.order()};
  Mbarriers mbarriers{shared};
  BulkStores bulk_stores{shared};
  std::vector<Warpgroup> warpgroups;
  int spare_registers = 0;  // for each thread of one warp
  dim3 index;
  KernelCounters totals;
  std::vector<Site> sites;  // by instruction

  void start(dim3 next);
};

// The cp.async copies that a warp's lanes have issued and not yet waited for.
struct AsyncCopies {
  struct Copy {
    const std::byte* source;
    uint32_t target;
    uint32_t group;
    uint8_t lane;
    uint8_t bytes;
    uint8_t source_bytes;  // the rest is filled with zeros
  };

  std::vector<Copy> pending;
  Lanes<uint32_t> committed{};  // groups so far
};

class Warp {
 public:
  // As in "barrier 3".
  struct Obstacle {
    const char* kind = nullptr;
    uint32_t number = 0;
  };

  Warp(Block& block, int index);

  void start();
  // Runs until the warp yields, stalls or has finished. Returns whether it got any further.
  bool run();
  bool finished() const { return live_ == 0; }

  Block& block() const { return *block_; }
  int index() const { return index_; }
  uint32_t pc() const { return pc_; }
  Mask live() const { return live_; }
  Mask active() const { return active_; }  // the lanes that execute this instruction
  AsyncCopies& async_copies() { return async_copies_; }
  Products& products() { return products_; }
  Warpgroup& warpgroup() { return block_->warpgroups[index_ / kWarpgroupWarps]; }
  int& registers() { return registers_; }  // as setmaxnreg counts them

  // Has the running instruction, whose flow is `yield` or `barrier`, tried again later.
  void stall(Obstacle obstacle) { obstacle_ = obstacle; }
  Obstacle obstacle() const { return obstacle_; }

  // Visits the given lanes so that thread() and local_memory() follow, and a fault names its own.
  template <class Visit>
  void for_each_thread(Mask lanes, Visit visit) {
    for_each_lane(lanes, [&](int lane) { visit(lane_ = lane); });
  }
  int thread() const { return index_ * kLanes + lane_; }
  std::byte* local_memory() { return local_.data() + lane_ * block_->launch.entry->local.bytes; }

  const Lanes<uint32_t>& words(Slot slot) const { return slots_[slot].words; }
  Mask lanes_where(Slot predicate) const;

  template <class T>
  T get(Slot slot, int lane) const {
    const uint32_t low = words(slot)[lane];
    if constexpr (sizeof(T) == 8) {
      return std::bit_cast<T>(uint64_t{words(slot + 1)[lane]} << 32 | low);
    } else if constexpr (sizeof(T) == 4) {
      return std::bit_cast<T>(low);
    } else {
      return static_cast<T>(std::is_same_v<T, bool> ? low & 1 : low);
    }
  }

  // Gives each active lane value_of(lane), which must read no other lane's registers. It is
  // evaluated for all lanes, so that it vectorises.
  template <class ValueOf>
  void set(Slot slot, ValueOf value_of) {
    using T = decltype(value_of(0));
    Storage* target = active_ == kAllLanes ? &slots_[slot] : staging_.data();
    GPUSIM_INDEPENDENT
    for (int lane = 0; lane < kLanes; ++lane) {
      const T value = value_of(lane);
      if constexpr (sizeof(T) == 8) {
        target[0].words[lane] = static_cast<uint32_t>(std::bit_cast<uint64_t>(value));
        target[1].words[lane] = std::bit_cast<uint64_t>(value) >> 32;
      } else if constexpr (sizeof(T) == 4) {
        target->words[lane] = std::bit_cast<uint32_t>(value);
      } else {
        target->words[lane] = static_cast<uint32_t>(+value);
      }
    }
    if (active_ != kAllLanes) commit_staged(slot, sizeof(T) == 8 ? 2 : 1);
  }

  void set_words(Slot slot, const Lanes<uint32_t>& values) {
    set(slot, [&](int lane) { return values[lane]; });
  }

  void count_shared_access(const Lanes<uint64_t>& addresses, Mask lanes, uint32_t bytes);
  void count_mma(int64_t flops);

 private:
  struct alignas(64) Storage {
    Lanes<uint32_t> words;
  };
  struct Path {
    uint32_t pc;
    Mask lanes;
    bool waiting = false;  // for other lanes, at a .sync instruction
    bool stalled = false;  // for other warps, in this run()
  };

  void commit_staged(Slot slot, int count);
  void add_path(Path path);
  std::optional<Path> take_path();
  Mask enabled(const Instruction& instruction, Mask lanes) const;
  Mask members(const Instruction& instruction) const;
  bool follow(Path path);
  bool divert(const Instruction& instruction, Mask lanes);

  std::array<Storage, 2> staging_{};  // a result on its way to only some lanes
  Block* block_;
  int index_;
  std::vector<Storage> slots_;
  std::vector<std::byte> local_;
  std::vector<Path> paths_;  // all but the running one, by pc
  AsyncCopies async_copies_;
  Products products_;
  Obstacle obstacle_;
  int registers_ = 0;
  uint32_t pc_ = 0;
  int lane_ = 0;
  Mask live_ = 0;
  Mask active_ = 0;
  std::optional<int64_t> conflicts_since_mma_;
};

}  // namespace gpusim
