// This says how far from its own position a query can see under a case's mask.
#pragma once

#include <algorithm>

#include "tool/problem/case.hpp"

namespace ringbench {

// Returns the narrowest window that holds every query's keys. Its sides are less than the length.
inline WindowSize reach_of(const Case& c) {
  WindowSize reach{.left = c.seq_len - 1, .right = c.has_causal_edge() ? 0 : c.seq_len - 1};
  const MaskEdges& edges = c.edges;
  if (edges.left() != WindowSize::kNoBound) reach.left = std::min(reach.left, edges.left());
  if (edges.right() != WindowSize::kNoBound) reach.right = std::min(reach.right, edges.right());
  if (edges.block_causal > 0) reach.right = std::min(reach.right, edges.block_causal - 1);
  if (edges.chunk > 0)
    reach = {std::min(reach.left, edges.chunk - 1), std::min(reach.right, edges.chunk - 1)};
  return reach;
}

// Returns a bound on the keys that one query sees, which is also one on a key's queries.
inline int64_t most_visible_keys(const Case& c) {
  const WindowSize reach = reach_of(c);
  const int64_t keys = std::min(reach.left + 1 + reach.right, c.seq_len);
  return c.edges.chunk > 0 ? std::min(keys, c.edges.chunk) : keys;
}

}  // namespace ringbench
