// A block's shared memory, and the race detector that watches every byte of it.
//
// Two threads race if they touch a byte, one of them writing, with no barrier between them:
// __syncthreads, or __syncwarp if they share a warp. That does not depend on the order in which
// warps happen to run, so one run finds every race on the paths that it takes.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tests/gpusim/core/lanes.hpp"

namespace gpusim {

class SharedMemory {
 public:
  explicit SharedMemory(uint32_t bytes);

  void start_block();
  void sync_block() { block_synced_ = ++now_; }
  void sync_warp(int warp) { warp_synced_[warp] = ++now_; }

  // An access has at most 16 bytes and is aligned to its size.
  const std::byte* read(uint64_t address, uint32_t bytes, int thread);
  void write(uint64_t address, const std::byte* value, uint32_t bytes, int thread);

  // A read by all lanes at once, finished before any of them goes on: a row of ldmatrix.
  const std::byte* read_together(uint64_t address, int warp);

  // Between these two calls, nobody may touch the bytes.
  void begin_async_write(uint64_t address, uint32_t bytes, int thread);
  std::byte* finish_async_write(uint64_t address, uint32_t bytes);

 private:
  static constexpr uint32_t kLineBytes = 16;
  static constexpr uint32_t kInFlight = ~uint32_t{0};
  static constexpr uint8_t kSeveral = 32;   // lanes of one warp, or warps
  static constexpr uint8_t kTogether = 33;  // a lane number for read_together

  struct Stamp {
    uint32_t time;
    uint8_t warp;
    uint8_t lane;
  };
  struct Cell {
    Stamp write;
    Stamp read;  // stands for all reads that no barrier has settled
  };
  // One cell serves a line of 16 bytes, as long as the line is accessed whole.
  struct Line {
    Cell whole;
    bool split;
  };

  Stamp stamp(int thread) const;
  bool precedes(Stamp earlier, Stamp later) const;
  void record_read(uint64_t address, uint32_t bytes, Stamp reader);
  void record_write(uint64_t address, uint32_t bytes, Stamp writer, bool changes);
  template <class Visit>
  void for_each_cell(uint64_t address, uint32_t bytes, Visit visit);
  void check_bounds(uint64_t address, uint32_t bytes) const;
  [[noreturn]] static void race(const char* access, uint64_t address, const char* earlier_access,
                                Stamp earlier);

  std::vector<std::byte> data_;
  std::vector<Line> lines_;
  std::unique_ptr<Cell[]> byte_cells_;  // valid for split lines
  uint32_t now_ = 0;                    // advances at every barrier
  uint32_t block_synced_ = 0;
  std::array<uint32_t, 32> warp_synced_{};
};

// Passes over the banks beyond the fewest that an access of this width can take.
int count_bank_conflicts(const Lanes<uint64_t>& addresses, Mask lanes, uint32_t bytes);

}  // namespace gpusim
