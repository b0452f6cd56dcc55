// The rows and the keys that a block of the decode kernel, or of the large one, takes.
#pragma once

#include "kernels/cuda/scores.cuh"
#include "kernels/cuda/variants.hpp"

namespace ringbench::cuda {

// A tile of the rows that share a KV head, query by query.
struct GroupRows {
  int batch;
  int kv_head;
  int first_head;
  int heads;
  Interval rows;  // empty if the group ends before the tile

  RINGBENCH_DEVICE GroupRows(const Block& block, int batch_row, int local_kv_head, Interval tile)
      : batch(batch_row), kv_head(local_kv_head) {
    const int start = (block.heads.first_kv + kv_head) * block.heads.group - block.heads.first;
    first_head = max(start, 0);
    heads = min(start + block.heads.group, static_cast<int>(block.q.shape.heads)) - first_head;
    rows = {tile.first, min(tile.last, heads * static_cast<int>(block.q.shape.rows))};
  }

  RINGBENCH_DEVICE int count() const { return rows.last - rows.first; }

  RINGBENCH_DEVICE Row operator()(int r) const {
    const uint32_t row = min(rows.first + r, rows.last - 1);
    return {batch, static_cast<int>(row / heads), first_head + static_cast<int>(row % heads),
            r < count()};
  }
};

// Splits divide the keys that are seen, not those that there is room for, in whole tiles.
template <int kKeys>
RINGBENCH_DEVICE Interval split_of(const Block& block, const GroupRows& group, int split,
                                   uint32_t splits) {
  const Reach reach(block.intervals[group(0).token(block.q.shape)],
                    block.intervals[group(group.count() - 1).token(block.q.shape)]);
  const uint32_t count = reach.any.last - reach.any.first;
  const uint32_t share = ((count + kKeys - 1) / kKeys + splits - 1) / splits * kKeys;
  return {reach.any.first + static_cast<int>(min(share * split, count)),
          reach.any.first + static_cast<int>(min(share * (split + 1), count))};
}

}  // namespace ringbench::cuda
