// What a block's warps wait for one another at: named barriers, and mbarriers in shared memory.
#pragma once

#include <map>
#include <optional>

#include "tests/gpusim/core/shared_memory.hpp"

namespace gpusim {

class NamedBarriers {
 public:
  explicit NamedBarriers(Order& order) : order_(order) {}

  void start_block();
  void note_exit() { --running_; }

  // Without a number of threads, a barrier is for all the warps that have not exited. It counts
  // arrivals and not who makes them, so a warp may arrive and then sync within one phase.
  void arrive(uint32_t id, std::optional<uint32_t> threads, int warp);

  // Arrives, and is then called again until it returns true.
  bool sync(uint32_t id, std::optional<uint32_t> threads, int warp);

 private:
  struct Barrier {
    std::optional<uint32_t> threads;
    int arrivals = 0;  // of warps
    Mask waiting = 0;  // a bit for each warp
    Horizon horizon;
  };

  void open_if_complete(Barrier& barrier);

  Order& order_;
  std::map<uint32_t, Barrier> barriers_;
  int running_ = 0;
  Mask released_ = 0;
};

// A TMA copy lands as late as it may: when all have arrived at its mbarrier and somebody waits.
class Mbarriers {
 public:
  explicit Mbarriers(SharedMemory& shared) : shared_(shared) {}

  void start_block() { barriers_.clear(); }
  void finish_block() const;

  void init(uint32_t address, uint32_t arrivals, int thread);
  void arrive(uint32_t address, uint32_t expected_bytes, int thread, bool with_whole_warp);
  void add_copy(uint32_t address, uint32_t target, uint32_t bytes, int thread);

  // Whether the latest phase of this parity is complete.
  bool try_wait(uint32_t address, uint32_t parity, int thread);

  // For when no warp can go on. Throws if that is for want of bytes.
  void check_byte_counts() const;

 private:
  struct Copy {
    uint32_t target;
    uint32_t bytes;
  };
  struct Barrier {
    uint8_t agent = 0;
    uint32_t arrivals = 0;  // in every phase
    uint32_t missing = 0;
    uint32_t phase = 0;
    int64_t expected_bytes = 0;
    int64_t copied_bytes = 0;
    std::vector<Copy> copies;
    Horizon gathering;
    Horizon completed;
  };

  Barrier& find(uint32_t address, int thread);
  void complete_if_due(uint32_t address, Barrier& barrier);
  [[noreturn]] static void wrong_count(uint32_t address, const Barrier& barrier);

  SharedMemory& shared_;
  std::map<uint32_t, Barrier> barriers_;
};

}  // namespace gpusim
