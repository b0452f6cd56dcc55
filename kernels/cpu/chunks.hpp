// How forward and backward cut a block into tasks. A chunk is a few panels of one group's columns:
// they stay in the L2 cache, and share the cost of fetching each tile of keys.
#pragma once

#include <span>

#include "kernels/cpu/instruction_set.hpp"
#include "kernels/cpu/work.hpp"

namespace ringbench::cpu {

constexpr int64_t kMaxPanels = 32;

struct Chunking {
  // Chunks get `most_columns` or so, and fewer if that would leave threads without work.
  Chunking(const Block& block, const Context& context, int64_t most_columns);

  int64_t count() const { return groups * per_group; }

  int64_t panel_width;
  int64_t columns;  // a multiple of the panel width
  int64_t groups;
  int64_t per_group;
};

// The groups of a block, numbered batch row by batch row.
Group nth_group(const Block& block, int64_t index);

// The columns of one chunk, panel by panel.
class Chunk {
 public:
  Chunk(const Block& block, const InstructionSet& set, const Chunking& chunking, int64_t index);

  // Those that see any of `keys`, and any idle ones between them.
  std::span<const Panel> panels_seeing(Range keys) const;
  std::span<const Panel> panels() const { return {panels_.data(), panel_count_}; }

  int64_t index;
  Group group;
  Columns columns;
  Range reach;

 private:
  std::array<Panel, kMaxPanels> panels_;
  size_t panel_count_ = 0;
};

// The order in which threads take the chunks: longest first, so that the short ones fill the gaps
// at the end, but only among a few groups at a time, whose keys can then stay in the shared cache.
class Schedule {
 public:
  Schedule(Arena& arena, const Chunking& chunking)
      : chunking_(chunking), entries_(arena.take<Entry>(chunking.count())) {}

  void sort(const Block& block, int threads);
  int64_t operator[](int64_t task) const { return entries_[task].chunk; }

 private:
  struct Entry {
    int64_t chunk;
    int64_t keys;
  };

  Chunking chunking_;
  Entry* entries_;
};

}  // namespace ringbench::cpu
