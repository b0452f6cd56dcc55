// A Visibility says which keys each query sees. Masks, windows, chunks, padding and documents
// all become its bands.
#pragma once

#include <span>
#include <vector>

#include "kernels/attention.hpp"
#include "tool/plan/band.hpp"

namespace ringbench {

// Each batch row's bands, in order: one a document, so that no two share a query or a key. A query
// outside them sees nothing.
struct Visibility {
  int64_t batch = 0;
  std::vector<std::vector<Band>> rows;  // a single entry if all batch rows are alike

  std::span<const Band> bands(int64_t b) const { return rows[rows.size() == 1 ? 0 : b]; }
};

Visibility visibility_of(const Case& c);

// Visible pairs between two shards for one head, over the batch, in closed form.
int64_t count_pairs(const Visibility& visibility, const Shard& queries, const Shard& keys);

// Whether there is any. Quicker than counting, where there are many documents.
bool any_pairs(const Visibility& visibility, const Shard& queries, const Shard& keys);

// Keys that at least one query sees, over the batch.
int64_t count_visible_keys(const Visibility& visibility);

// The keys that one query sees, as global positions.
Interval visible_keys(const Visibility& visibility, int64_t b, int64_t query);

// [batch, queries], in the local rows of `keys`.
std::vector<Interval> intervals_of(const Visibility& visibility, const Shard& queries,
                                   const Shard& keys);

// The same pairs from the keys' side: [batch, keys], in query rows.
std::vector<Interval> transpose(std::span<const Interval> intervals, int64_t batch, int64_t keys);

}  // namespace ringbench
