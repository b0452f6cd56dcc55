// The list of work that the blocks of a kernel for sm_90a draw from.
//
// A task is a tile of one head's rows, taken through the tiles of the other block that it sees.
// Equal tasks end in waves, and a last wave of a few tasks would leave most of the chip idle for as
// long as a whole one takes. So the tasks of that wave are cut into parts, which blocks draw
// singly.
#pragma once

#include "kernels/cuda/variants.hpp"

namespace ringbench::cuda {

// A part is at least this many tiles long, because starting and ending one costs about a tile.
constexpr int kShortestPart = 2;

// One of the parts of a task. A task that is not cut is its own only part.
struct Part {
  int index = 0;
  int count = 1;
  int cut = 0;  // the task's number among those that are cut
};

struct TaskList {
  Schedule schedule;
  uint32_t whole = 0;  // this many tasks come first, and are not cut
  uint32_t parts = 1;  // of each later task

  RINGBENCH_HOST_DEVICE int64_t cut_tasks() const { return schedule.blocks() - whole; }
  RINGBENCH_HOST_DEVICE int64_t entries() const { return whole + cut_tasks() * parts; }

  RINGBENCH_HOST_DEVICE Schedule::Task task(uint32_t entry) const {
    return schedule.task(entry < whole ? entry : whole + (entry - whole) / parts);
  }

  // Only the device knows how many tiles a task sees. A short one gets fewer parts than it has
  // entries, and an entry whose `index` is not below `count` is passed over.
  RINGBENCH_HOST_DEVICE Part part(uint32_t entry, int tiles) const {
    if (entry < whole) return {};
    int count = tiles / kShortestPart;
    if (count > static_cast<int>(parts)) count = static_cast<int>(parts);
    if (count < 1) count = 1;
    return {static_cast<int>((entry - whole) % parts), count,
            static_cast<int>((entry - whole) / parts)};
  }
};

// The rows of a part, out of its task's `tiles` tiles of `tile_rows` rows from row `first` on.
RINGBENCH_HOST_DEVICE inline Interval rows_of(const Part& part, int first, int tiles,
                                              int tile_rows) {
  return {first + tiles * part.index / part.count * tile_rows,
          first + tiles * (part.index + 1) / part.count * tile_rows};
}

// The most parts that cut_last_wave makes in all, with any number of blocks up to `most_blocks`.
int64_t most_parts(const Schedule& schedule, int64_t tiles, int64_t most_blocks);

// The list that `blocks` blocks finish soonest, if every task is `tiles` tiles long.
TaskList cut_last_wave(const Schedule& schedule, int64_t tiles, int64_t blocks);

}  // namespace ringbench::cuda
