// Says which keys each query sees, for the reference. A mask may hold any pattern, and shares no
// code with the intervals that the kernels are given.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <vector>

namespace ringbench::reference {

using std::int64_t;

struct Row {
  int64_t batch = 0;
  int64_t token = 0;
  int64_t head = 0;
};

// A query sees no key outside [first, last).
struct Reach {
  int64_t first = 0;
  int64_t last = 0;
  int64_t position = 0;  // The query's own place among the keys.

  bool empty() const { return first >= last; }
  bool has(int64_t key) const { return first <= key && key < last; }
};

// A pair with this bias is not seen.
constexpr double kHidden = -std::numeric_limits<double>::infinity();

// Adds to bias[i] what is added to the query's score for key `first_key + i`.
using AddBias = std::function<void(const Row& query, int64_t first_key, std::span<double> bias)>;

struct Mask {
  std::function<Reach(int64_t batch, int64_t query)> reach;
  AddBias add_bias;  // If it is unset, a query sees every key within its reach.

  double bias(const Row& query, int64_t key) const;  // It is kHidden outside the reach.
  bool sees(const Row& query, int64_t key) const { return bias(query, key) > kHidden; }
  bool sees_any(const Row& query) const;
};

// The queries [query_begin, query_end) see only the keys [key_begin, key_end), and are the last
// positions of those, or the first under MaskRules::top_left.
struct Document {
  int64_t query_begin = 0;
  int64_t query_end = 0;
  int64_t key_begin = 0;
  int64_t key_end = 0;

  bool operator==(const Document&) const = default;
};

// It has a list for each batch row, or one list for them all. It is off if it has none.
template <class Item>
using ByBatchRow = std::vector<std::vector<Item>>;

// The list that holds for a batch row, where there is one for each or one for them all.
template <class List>
const List& for_batch_row(const std::vector<List>& lists, int64_t batch) {
  return lists[lists.size() == 1 ? 0 : batch];
}

// A query sees a key only if every rule lets it.
struct MaskRules {
  int64_t queries = 0;
  int64_t keys = 0;
  bool causal = false;
  int64_t window = 0;  // A query sees only keys nearer than this. 0 is off.

  // A query sees at most this many keys before its own position, and after it. -1 is no bound.
  int64_t window_left = -1;
  int64_t window_right = -1;

  // Runs of this many positions are counted from the first real key of each document or segment
  // id, as transformers counts them under left padding. 0 is off.
  int64_t chunk = 0;         // A query sees only its own run.
  int64_t block_causal = 0;  // It sees up to the end of its own run, whatever `causal` says.

  bool top_left = false;  // A document's queries are its first positions.

  // These count the tokens before the padding in each batch row. If only `lengths` is given and
  // there are as many queries as keys, it holds for both.
  std::vector<int64_t> lengths;
  std::vector<int64_t> query_lengths;

  ByBatchRow<Document> documents;  // They are in order, and a token outside them is padding.

  // A query sees only the keys that have its id.
  ByBatchRow<int64_t> query_segments;
  ByBatchRow<int64_t> key_segments;

  // Each key is false if it is padding. In self attention, so is the query at its position.
  ByBatchRow<bool> real_keys;
  // Such a query attends like any other, as it does in transformers.
  bool padded_queries_attend = false;

  AddBias pattern;  // Any other rule, such as a dense mask or a list of keys for each query.

  // Sets `documents` from their lengths, which lie end to end among the keys. `query_counts` gives
  // each its own queries. Without it, a query is in the document that holds its position. The
  // rules above must be set first.
  void pack(const std::vector<int64_t>& document_lengths,
            const std::vector<int64_t>& query_counts = {});

  bool is_real_query(int64_t batch, int64_t query) const;
  bool is_real_key(int64_t batch, int64_t key) const;
};

Mask mask_of(MaskRules rules);

}  // namespace ringbench::reference
