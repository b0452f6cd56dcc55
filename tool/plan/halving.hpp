// A ring's backward pass divides a block of keys into two halves, which take a turn each.
//
// A half's gradients travel while the other half is computed, so the two should be equal both in
// bytes and in work, on every rank that the block visits. Half of the heads are just that, under
// any mask. Where the heads cannot be halved, the rows are.
#pragma once

#include "tool/plan/ring_schedule.hpp"

namespace ringbench {

// Rows are cut at multiples of this, which every backward kernel's tile of keys divides. A cut then
// adds no tile, and so no masked-out work.
constexpr int64_t kKeyTileRows = 128;

// What one launch works on: rows [first_row, last_row) of a block, for some of the rank's heads.
// Heads are numbered from the rank's first.
struct KeyPiece {
  int64_t first_row = 0;
  int64_t last_row = 0;
  Heads heads;
  Heads kv_heads;
  std::optional<int> cut;  // If the block is cut by rows, the piece's number in it.

  KeyValues of(const KeyValues& block) const {
    return block.rows(first_row, last_row).heads(kv_heads);
  }
};

// One or two pieces, or none if the block has too few rows.
using Half = std::vector<KeyPiece>;

KeyPiece whole_block(const Tensors& t, const Shard& keys);

class Halving {
 public:
  Halving(const Case& c, const Visibility& visibility, const RingSharding& layout);

  // Half 0 or 1 of a block, as the ranks that it visits divide it and as its gradients travel. `t`
  // is of any rank of the block's ring.
  Half travelling(const Tensors& t, const Shard& keys, int half) const;

  // The same for a rank's work on its own block, which is always one piece.
  Half own(const Tensors& t, int half) const;

  // The query heads of every piece of that half, whatever the block.
  Heads heads(const Tensors& t, int half) const;

  // Whether the rank's blocks are halved by rows and not by heads, and whether any rank's are.
  bool cuts_rows(const Tensors& t) const;
  bool any_ring_cuts_rows() const { return any_ring_cuts_rows_; }

  // Where the pieces of a travelling block that is cut by rows begin, and then its `rows`.
  std::vector<int64_t> travelling_edges(int64_t rows) const;

 private:
  // The rows at which a block passes from one half to the other, starting in half 0. With none, it
  // is cut in the middle.
  using Cuts = std::vector<int64_t>;

  Half half_of(const Tensors& t, const Shard& keys, int half, const Cuts& cuts) const;

  int64_t group_;  // query heads for each KV head
  bool any_ring_cuts_rows_ = false;
  Cuts travelling_cuts_;
  Cuts own_cuts_;
};

}  // namespace ringbench
