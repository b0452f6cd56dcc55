// The order in which decode reads memory. A tile of keys is cut into strands, which are read side
// by side, each from its start to its end: a few straight streams are what prefetchers follow best.
#pragma once

#include "kernels/cpu/instruction_set.hpp"
#include "kernels/cpu/work.hpp"

namespace ringbench::cpu {

constexpr int64_t kDecodeTile = kStrands * 63;

// Odd, or strands would lie a power of two apart and fight over the same sets of the L1 cache.
inline int64_t strand_length(Range tile) { return ceil_div(tile.size(), kStrands) | 1; }

// The place of each of kDimStep elements among them.
using Slots = std::array<uint8_t, kDimStep>;

constexpr Slots slots_with_evens_first(int64_t run) {
  Slots slots{};
  for (int64_t d = 0; d < kDimStep; ++d) slots[d] = evens_first(d, run);
  return slots;
}

constexpr Slots kSlotsInOrder = slots_with_evens_first(2);

// Feeds K or V to decode's inner loops.
class StrandReader {
 public:
  // For at most `kv_heads` heads at a time, with `columns` columns each.
  StrandReader(Arena& arena, const Block& block, const Tensor& tensor, const InstructionSet& set,
               int64_t kv_heads, int64_t columns);

  // `stand_in` is a real key. It is read, to be given no weight, in place of those that have no
  // page or are past the tile's end.
  void seek(int64_t batch, Range kv_heads, Range tile, int64_t stand_in);

  // Calls body(rows) until it has had the whole tile.
  template <class Body>
  void read(const Body& body) {
    if (in_place()) return body(rows_);
    const int64_t at_once = staging_.rows / kStrands;
    for (int64_t first = 0; first < rows_.length; first += at_once) {
      body(padded_copy(rows_.steps.within({first, first + at_once})));
    }
  }

  // Where a row's elements meet a query or an output: see Rows.
  Slots slots() const {
    if (!in_place()) return kSlotsInOrder;
    if (tensor_.dtype == DType::bf16) return slots_with_evens_first(2 * set_.lanes);
    if (tensor_.dtype == DType::fp8 && set_.stages_fp8) return slots_with_evens_first(kDimStep);
    return kSlotsInOrder;
  }

  // Otherwise rows are copied, to pad them with zeros.
  bool in_place() const { return tensor_.shape.dim % kDimStep == 0; }

 private:
  // Good until the next call.
  const Rows& padded_copy(Range steps);

  const Block& block_;
  const Tensor& tensor_;
  const InstructionSet& set_;
  Matrix staging_;
  Rows rows_;
  Rows copy_;
  std::array<const char*, kDecodeTile> copy_starts_;
  std::array<const char*, kDecodeTile> starts_;
};

}  // namespace ringbench::cpu
