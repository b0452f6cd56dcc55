// A column is one query row of one head. The heads that share a KV head lie side by side, row after
// row, so one pass over the keys serves the whole group and intervals still never go backwards.
#pragma once

#include <array>

#include "kernels/attention.hpp"
#include "kernels/cpu/matrix.hpp"

namespace ringbench::cpu {

// Each chunk gathers its keys again, so wider ones gather less, but they need more scratch memory.
// On Zen 3, 2,048 columns were under 0.5% faster.
constexpr int64_t kMaxColumns = 1024;

template <class T>
using PerColumn = std::array<T, kMaxColumns>;

// All the columns that read one KV head of one batch row.
struct Group {
  Group(const Block& block, int64_t batch, int64_t kv_head);

  // The most that any group of the block has: ranks that split heads leave some with fewer.
  static int64_t most_columns(const Block& block);

  int64_t batch;
  int64_t kv_head;
  Range heads;
  Range columns;
};

// Neighbouring columns, and the keys that concern them. Idle columns do not count.
struct Panel {
  Range columns;
  Range reach;   // from the first key that any of them sees to the last
  Range common;  // the keys that all of them see, which need no mask
};

// What a task knows about its columns, laid out for vector loads.
struct Columns {
  void append(const Block& block, const Group& group, Range columns);
  void fill_to(const Block& block, int64_t total);

  // An idle column sees no key. Its query may be NaN, so it is never read, and zeros stand in.
  bool idle(int64_t c) const { return first[c] == last[c]; }
  // A filler is an idle column with no query behind it.
  bool filler(int64_t c) const { return row[c] < 0; }

  Panel panel(Range columns) const;
  Range all() const { return {0, count}; }

  // The column's row of a tensor shaped like the queries.
  void* in(const Tensor& tensor, int64_t c) const { return tensor.row(batch, row[c], head[c]); }
  // The column's place in a dense [batch, heads, queries] array.
  int64_t index(const Shape& queries, int64_t c) const {
    return (batch * queries.heads + head[c]) * queries.rows + row[c];
  }

  int64_t batch = 0;
  int64_t count = 0;
  PerColumn<int32_t> row;
  PerColumn<int32_t> head;
  PerColumn<int32_t> first;
  PerColumn<int32_t> last;
  // Set only for a block with modifiers:
  PerColumn<int32_t> position;
  PerColumn<float> slope;
  PerColumn<uint32_t> dropout_word;
};

}  // namespace ringbench::cpu
