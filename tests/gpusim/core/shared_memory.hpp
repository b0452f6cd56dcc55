// A block's shared memory, and the race detector that watches every byte of it.
//
// Two threads race if they touch a byte, one of them writing, and no chain of barriers orders them.
// That does not depend on the order in which warps happen to run, so one run finds every race on
// the paths that it takes.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tests/gpusim/core/order.hpp"

namespace gpusim {

class SharedMemory {
 public:
  // The addresses below `start` are not the kernel's.
  SharedMemory(uint32_t start, uint32_t bytes, int warps);

  void start_block();
  Order& order() { return order_; }

  // An access has at most 16 bytes and is aligned to its size.
  const std::byte* read(uint64_t address, uint32_t bytes, int thread);
  void write(uint64_t address, const std::byte* value, uint32_t bytes, int thread);

  // A read by all lanes at once, finished before any of them goes on: a row of ldmatrix.
  const std::byte* read_together(uint64_t address, int warp);

  // A row of stmatrix. The warp's own lanes need a barrier too before they use it.
  void write_row(uint64_t address, const std::byte* row, int warp);

  // Between these two calls, nobody may touch the bytes.
  void begin_async_write(uint64_t address, uint32_t bytes, int thread);
  std::byte* finish_async_write(uint64_t address, uint32_t bytes);

  // The same through the async proxy, in whole lines. `agent` is the copy's mbarrier.
  std::byte* begin_tma_write(uint64_t address, uint32_t bytes, int thread);
  void finish_tma_write(uint64_t address, uint32_t bytes, uint8_t agent);

  // Between these two calls, nobody may write to the lines. `issued` is when the reads began.
  const std::byte* begin_tma_read(uint64_t address, uint32_t bytes, int thread);
  void finish_tma_read(uint64_t address, uint32_t bytes, uint32_t issued, int thread);

  // The same for a product, line by line. `agent` is its warpgroup.
  const std::byte* begin_wgmma_read(uint64_t address, int warp);
  void finish_wgmma_reads(std::span<const uint32_t> addresses, uint32_t issued, uint8_t agent);

 private:
  static constexpr uint32_t kLineBytes = 16;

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
  size_t read_time_index(uint64_t address, uint8_t agent) const;
  void note_read(Cell& cell, uint64_t address, Stamp reader);
  void note_concurrent_read(Cell& cell, uint64_t address, Stamp reader);
  void check_async_read(uint64_t address, Stamp reader);
  std::optional<Stamp> unsettled_read(const Cell& cell, uint64_t address, Stamp writer) const;
  void check_fence(Stamp write, uint64_t address, int warp) const;
  void record_read(uint64_t address, uint32_t bytes, Stamp reader);
  void record_write(uint64_t address, uint32_t bytes, Stamp writer, bool changes);
  template <class Visit>
  void for_each_cell(uint64_t address, uint32_t bytes, Visit visit);
  void check_bounds(uint64_t address, uint32_t bytes) const;
  [[noreturn]] static void race(const char* access, uint64_t address, const char* earlier_access,
                                Stamp earlier);

  uint32_t start_;
  Order order_;
  std::vector<std::byte> data_;
  std::vector<Line> lines_;
  std::unique_ptr<Cell[]> byte_cells_;  // valid for split lines
  // [line, warps and then warpgroups], for cells that several of them have read.
  std::vector<uint32_t> read_times_;
};

// Passes over the banks beyond the fewest that an access of this width can take.
int count_bank_conflicts(const Lanes<uint64_t>& addresses, Mask lanes, uint32_t bytes);

}  // namespace gpusim
