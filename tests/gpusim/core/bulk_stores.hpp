// TMA copies and sums from shared to global memory, which their own thread waits for in groups.
//
// Both ends are as late as they may be. The source is in use until a wait covers the store: its
// bytes are taken at once, but nobody can tell, because any write to them is reported until then.
// The target changes only at a wait without .read, or else when the whole launch ends.
#pragma once

#include <deque>
#include <map>

#include "tests/gpusim/core/shared_memory.hpp"

namespace gpusim {

struct BulkStore {
  enum class Operation { copy, add_floats, add_flushed_floats };

  // Bytes that are consecutive both in `data` and in global memory.
  struct Run {
    std::byte* target;
    uint32_t offset;
    uint32_t bytes;
  };

  Operation operation = Operation::copy;
  uint32_t source = 0;          // in shared memory
  std::vector<std::byte> data;  // all of the source, with any swizzle undone
  std::vector<Run> runs;
};

class BulkStores {
 public:
  explicit BulkStores(SharedMemory& shared) : shared_(shared) {}

  void issue(BulkStore store, int thread);
  void commit(int thread) { ++threads_[thread].groups; }

  // Each covers all but the thread's latest `groups_left` groups.
  void wait_until_read(uint32_t groups_left, int thread);
  void wait_until_written(uint32_t groups_left, int thread);

  void finish_block();
  void finish_launch();

 private:
  struct Pending {
    BulkStore store;
    uint32_t issued;  // the time
    uint32_t group;
  };
  struct Thread {
    uint32_t groups = 0;  // that it has committed
    std::deque<Pending> unread;
    std::deque<Pending> unwritten;

    bool is_due(const std::deque<Pending>& queue, uint32_t groups_left) const {
      return !queue.empty() && queue.front().group + groups_left < groups;
    }
  };

  SharedMemory& shared_;
  std::map<int, Thread> threads_;
  std::deque<BulkStore> abandoned_;  // by blocks that have ended
};

}  // namespace gpusim
