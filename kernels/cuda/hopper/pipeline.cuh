// How the warps of a block wait for one another.
#pragma once

#include "kernels/cuda/hopper/tile.cuh"

namespace ringbench::cuda {

constexpr int kWarpgroupThreads = 128;
constexpr int kConsumerThreads = 32 * kConsumerWarps;
constexpr int kBlockWarps = 4 + kConsumerWarps;  // the producer's warpgroup comes first

// The same value, which all lanes have, but now the assembler knows that they do.
RINGBENCH_DEVICE int uniform(int value) { return __shfl_sync(kAllLanes, value, 0); }

// Takes the next entry of the list, for the calling thread. It may be past the end.
RINGBENCH_DEVICE uint32_t take_entry(const TaskQueue& tasks) {
  const uint32_t entry = atomicAdd(tasks.entries_taken, 1);
  if (tasks.progress != nullptr) *tasks.progress = entry + 1;
  return entry;
}

// A ring of tiles that the producer fills and all consumer warps read. Each of them has its own
// copy of this object. A stage has an mbarrier that says it is full, and one that says it is free.
template <class Tile, int kStages, int kStart, int kBarrierStart>
class Pipeline {
 public:
  static constexpr int kEnd = kStart + kStages * Tile::kBytes;
  static constexpr int kBarrierEnd = kBarrierStart + 16 * kStages;
  static_assert(kStart % kSwizzleBytes == 0 && (kStages == 1 || kStages == 2));

  RINGBENCH_DEVICE static void init() {
    for (Pipeline ring; ring.stage_ < kStages; ++ring.stage_) {
      ptx::mbarrier_init(ring.full(), 1);
      ptx::mbarrier_init(ring.free(), kConsumerWarps);
    }
  }

  // The producer's side. What it writes between the two calls reaches the consumers too.
  RINGBENCH_DEVICE void await_free() const { ptx::mbarrier_wait(free(), lap_ ^ 1); }
  RINGBENCH_DEVICE void fill(const CUtensorMap& map, const Row& first) {
    ptx::mbarrier_arrive_expecting(full(), Tile::kBytes);
    tile().load(map, first, full());
    advance();
  }
  RINGBENCH_DEVICE void leave_unfilled() const { ptx::mbarrier_arrive(full()); }

  // A consumer's side. A warp releases a tile after the wait for the last product that reads it.
  RINGBENCH_DEVICE Tile await_full() const {
    ptx::mbarrier_wait(full(), lap_);
    return tile();
  }
  RINGBENCH_DEVICE void release() {
    if (lane_index() == 0) ptx::mbarrier_arrive(free());
    advance();
  }

  // The current stage, for a producer that fills it in a way of its own and then advances.
  RINGBENCH_DEVICE uint32_t stage() const { return stage_; }
  RINGBENCH_DEVICE Tile tile() const {
    return {kStart / Tile::kUnit + stage_ * (Tile::kBytes / Tile::kUnit)};
  }
  RINGBENCH_DEVICE uint32_t full() const { return shared_address(kBarrierStart) + 16 * stage_; }
  RINGBENCH_DEVICE void advance() {
    lap_ ^= kStages == 1 ? 1 : stage_;
    stage_ ^= kStages - 1;
  }

 private:
  RINGBENCH_DEVICE uint32_t free() const { return full() + 8; }

  uint32_t stage_ = 0;
  uint32_t lap_ = 0;  // its parity
};

// The two consumers start their products in turn, so that one's run during the other's softmax.
class Turns {
 public:
  RINGBENCH_DEVICE explicit Turns(int consumer) : own_(1 + consumer), other_(2 - consumer) {
    if (consumer == 1) pass();
  }

  RINGBENCH_DEVICE void await() const { ptx::barrier_sync<kConsumerThreads>(own_); }
  RINGBENCH_DEVICE void pass() const { ptx::barrier_arrive<kConsumerThreads>(other_); }

  // Leaves no barrier half open. Both have had as many turns.
  RINGBENCH_DEVICE void finish() const {
    if (own_ == 1) await();
  }

 private:
  int own_;  // named barriers
  int other_;
};

}  // namespace ringbench::cuda
