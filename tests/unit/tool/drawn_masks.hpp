// Random masks for the property tests.
#pragma once

#include <functional>
#include <numeric>

#include "tool/problem/case.hpp"

namespace ringbench {

// It gives a number from `least` to `most`, both included.
using DrawNumber = std::function<int64_t(int64_t least, int64_t most)>;

// Adds any of the windows, runs, alignment and query documents to a case that has its lengths and
// its documents. No window or run is longer than `longest`.
inline void draw_edges(Case& c, int64_t longest, const DrawNumber& draw) {
  const auto one_in = [&](int64_t count) { return draw(1, count) == 1; };
  const auto side = [&] { return one_in(3) ? WindowSize::kNoBound : draw(0, longest); };
  if (one_in(5)) {
    c.edges.window = draw(1, longest);
  } else if (one_in(4)) {
    c.edges.window_size = {.left = side(), .right = side()};
  }
  if (one_in(4)) c.edges.chunk = draw(1, longest);
  if (one_in(4)) c.edges.block_causal = draw(1, longest);
  if (one_in(3)) c.edges.align = CausalAlign::top_left;
  if (c.documents.empty() || !one_in(3)) return;
  for (const int64_t length : c.documents)
    c.query_documents.push_back(one_in(2) ? length : draw(1, length));
  c.query_len = std::reduce(c.query_documents.begin(), c.query_documents.end());
  c.query_lengths.clear();
}

}  // namespace ringbench
