#include "tool/advise/attention/attended_pairs.hpp"

#include <algorithm>

#include "tool/plan/algorithms.hpp"

namespace ringbench {
namespace {

// This says which keys of its own document a query sees.
struct Sight {
  bool causal = true;
  double window = 0;     // It sees only the keys nearer than this.
  double most_keys = 0;  // It attends to at most this many of them.

  // Returns the pairs of the first `queries` of a document.
  double pairs(double queries, double length) const {
    if (causal) return up_to_own(queries, std::min(window, most_keys));
    const double ahead = up_to_own(length, window) - up_to_own(length - queries, window);
    return std::min(up_to_own(queries, window) + ahead - queries, queries * most_keys);
  }

  // Query number n, from 1, has n keys up to its own, but no more than `limit`.
  static double up_to_own(double queries, double limit) {
    const double rising = std::min(queries, limit);
    return rising * (rising + 1) / 2 + (queries - rising) * limit;
  }
};

Sight dense_sight(const Case& c) {
  return {.causal = is_causal(c.mask),
          .window = static_cast<double>(c.edges.window > 0 ? c.edges.window : c.seq_len),
          .most_keys = static_cast<double>(c.seq_len)};
}

// The sequence is cut into equal blocks. This returns the most pairs that any block's queries have.
double busiest_block(const Sight& sight, std::span<const int64_t> documents, int64_t length,
                     int blocks) {
  double busiest = 0;
  size_t document = 0;
  int64_t border = 0;  // That document begins here.
  double before_border = 0;
  double before_block = 0;
  for (int block = 1; block <= blocks; ++block) {
    const int64_t end = ceil_div(length * block, blocks);
    for (; border + documents[document] < end; border += documents[document++]) {
      const auto tokens = static_cast<double>(documents[document]);
      before_border += sight.pairs(tokens, tokens);
    }
    const double before_end = before_border + sight.pairs(static_cast<double>(end - border),
                                                          static_cast<double>(documents[document]));
    busiest = std::max(busiest, before_end - before_block);
    before_block = before_end;
  }
  return busiest;
}

// A plain ring's blocks need only the keys of their own documents, and its ranks differ in their
// work. The other algorithms share out each document evenly. A zigzag cuts each into chunks of its
// own, so a window spans as many more chunks as there are documents.
double share_within_documents(std::span<const int64_t> documents, Case& c) {
  const Algorithm& algorithm = algorithm_named(c.algorithm);
  const int blocks = algorithm.blocks_stop_at_last_rank ? c.ranks : 1;
  const double pairs = busiest_block(dense_sight(c), documents, c.seq_len, blocks);
  if (blocks > 1) {
    const int64_t longest = std::ranges::max(documents);
    if (c.edges.window == 0 || longest < c.edges.window) c.edges.window = longest;
  } else if (!algorithm.stripes_tokens && ulysses_group(c) < c.ranks) {
    c.edges.window *= std::ssize(documents);
  }
  if (c.edges.window >= c.seq_len) c.edges.window = 0;
  return pairs / busiest_block(dense_sight(c), std::span(&c.seq_len, 1), c.seq_len, blocks);
}

// The picked keys are taken to be spread evenly over those that the query sees.
double share_selected(std::span<const int64_t> documents, const LayerPart& part) {
  const Case& c = part.c;
  const Sight dense = dense_sight(c);
  Sight sparse = dense;
  sparse.most_keys = static_cast<double>(part.selected_keys * part.tokens_per_key);
  if (decodes(c)) return std::min(sparse.most_keys / dense.window, 1.0);
  if (documents.empty()) documents = std::span(&c.seq_len, 1);
  return busiest_block(sparse, documents, c.seq_len, 1) /
         busiest_block(dense, documents, c.seq_len, 1);
}

}  // namespace

void account_for_attended_pairs(std::span<const int64_t> documents, LayerPart& part) {
  part.scale.pairs = 1 / static_cast<double>(part.tokens_per_key);
  if (part.selected_keys > 0) part.scale.pairs *= share_selected(documents, part);
  if (documents.size() > 1) part.scale.pairs *= share_within_documents(documents, part.c);
}

}  // namespace ringbench
