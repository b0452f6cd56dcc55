#include "tool/advise/attention/attended_pairs.hpp"

#include <algorithm>

#include "tool/advise/attention/mask_reach.hpp"
#include "tool/plan/algorithms.hpp"

namespace ringbench {
namespace {

// The queries are cut into equal blocks. This returns the most pairs that any block has.
double busiest_block(const Case& c, int blocks) {
  const Visibility visibility = visibility_of(c);
  int64_t busiest = 0;
  for (int block = 0; block < blocks; ++block) {
    const Shard queries = Shard::contiguous(c.query_len, blocks, block);
    busiest = std::max(busiest, count_pairs(visibility, queries, Shard::whole(c.seq_len)));
  }
  return static_cast<double>(busiest);
}

// Gives a case without documents the window under which its blocks of keys travel as far as they do
// with them. A plain ring's blocks need only the keys of their own documents. A zigzag cuts each
// document into pieces of its own, so a window spans as many more pieces as there are documents.
// Chunks begin anew in each document, so they too become a window.
void imitate_traffic_of(std::span<const int64_t> documents, Case& c) {
  const Algorithm& algorithm = algorithm_named(c.algorithm);
  const auto imitated = [&](int64_t side) {
    if (algorithm.blocks_stop_at_last_rank && c.ranks > 1) {
      side = std::min(side, std::ranges::max(documents) - 1);
    } else if (!algorithm.stripes_tokens && ulysses_group(c) < c.ranks) {
      side = (side + 1) * std::ssize(documents) - 1;
    }
    return side < c.seq_len - 1 ? side : WindowSize::kNoBound;
  };
  const WindowSize reach = reach_of(c);
  c.edges = {.window_size = {.left = imitated(reach.left)}};
  if (reach.right == 0) {
    c.mask = Mask::causal;
  } else {
    c.mask = Mask::none;
    c.edges.window_size.right = imitated(reach.right);
  }
}

// A plain ring's ranks differ in their work. The other algorithms share out each document evenly.
double share_within_documents(const Case& packed, Case& c) {
  const int blocks = algorithm_named(c.algorithm).blocks_stop_at_last_rank ? c.ranks : 1;
  if (c.query_len == c.seq_len) {
    imitate_traffic_of(packed.documents, c);
  } else {
    c.edges = {};  // Each document has queries of its own, so all the keys travel.
  }
  return busiest_block(packed, blocks) / busiest_block(c, blocks);
}

// A query attends to as many of its keys as a window of the picked keys would leave it. They are
// taken to be spread evenly over those that it sees.
double share_selected(const Case& packed, int64_t selected_tokens) {
  if (decodes(packed))
    return std::min(static_cast<double>(selected_tokens) / static_cast<double>(packed.seq_len),
                    1.0);
  Case sparse = packed;
  const WindowSize reach = reach_of(packed);
  const int64_t right = std::min(reach.right, selected_tokens / 2);
  sparse.edges.window = 0;
  sparse.edges.window_size = {std::min(reach.left, selected_tokens - 1 - right), right};
  return busiest_block(sparse, 1) / busiest_block(packed, 1);
}

}  // namespace

void account_for_attended_pairs(std::span<const int64_t> documents,
                                std::span<const int64_t> query_documents, LayerPart& part) {
  part.scale.pairs = 1 / static_cast<double>(part.tokens_per_key);
  Case packed = part.c;
  packed.documents.assign(documents.begin(), documents.end());
  packed.query_documents.assign(query_documents.begin(), query_documents.end());
  if (part.selected_keys > 0)
    part.scale.pairs *= share_selected(packed, part.selected_keys * part.tokens_per_key);
  if (documents.size() > 1) part.scale.pairs *= share_within_documents(packed, part.c);
}

}  // namespace ringbench
