#include "tool/advise/attention/attended_pairs.hpp"

#include <algorithm>

#include "tool/advise/attention/mask_reach.hpp"
#include "tool/plan/algorithms.hpp"

namespace ringbench {
namespace {

// The queries are cut into equal blocks. This returns the most pairs that any block has in one
// batch row.
double busiest_block(const Case& c, const Visibility& visibility, int blocks) {
  int64_t busiest = 0;
  for (int block = 0; block < blocks; ++block) {
    const Shard queries = Shard::contiguous(c.query_len, blocks, block);
    busiest = std::max(busiest, count_pairs(visibility, queries, Shard::whole(c.seq_len)));
  }
  return static_cast<double>(busiest) / static_cast<double>(visibility.batch);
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

}  // namespace

// Returns busiest_block for the case with the documents.
double AttendedPairs::busiest_packed_block(const Case& c, int blocks) {
  if (documents_.size() <= 1) return busiest_block(c, visibility_of(c), blocks);
  const std::scoped_lock lock(mutex_);
  auto known = std::ranges::find_if(masks_, [&](const PackedMask& other) {
    return other.mask == c.mask && other.edges == c.edges;
  });
  if (known == masks_.end()) {
    Case packed = c;
    packed.documents.assign(documents_.begin(), documents_.end());
    packed.query_documents.assign(query_documents_.begin(), query_documents_.end());
    known = masks_.insert(known,
                          {.mask = c.mask, .edges = c.edges, .visibility = visibility_of(packed)});
  }
  const auto [entry, is_new] = known->busiest_by_blocks.try_emplace(blocks);
  if (is_new) entry->second = busiest_block(c, known->visibility, blocks);
  return entry->second;
}

// A plain ring's ranks differ in their work. The other algorithms share out each document evenly.
double AttendedPairs::share_within_documents(Case& c) {
  const int blocks = algorithm_named(c.algorithm).blocks_stop_at_last_rank ? c.ranks : 1;
  const double pairs = busiest_packed_block(c, blocks);
  if (c.query_len == c.seq_len) {
    imitate_traffic_of(documents_, c);
  } else {
    c.edges = {};  // Each document has queries of its own, so all the keys travel.
  }
  return pairs / busiest_block(c, visibility_of(c), blocks);
}

// A query attends to as many keys as a window of the picked ones would leave it. They are taken to
// be spread evenly over those that it sees.
double AttendedPairs::share_selected(const Case& c, int64_t selected_tokens) {
  if (decodes(c))
    return std::min(static_cast<double>(selected_tokens) / static_cast<double>(c.seq_len), 1.0);
  const WindowSize reach = reach_of(c);
  const int64_t right = std::min(reach.right, selected_tokens / 2);
  Case sparse = c;
  sparse.edges.window = 0;
  sparse.edges.window_size = {std::min(reach.left, selected_tokens - 1 - right), right};
  return busiest_packed_block(sparse, 1) / busiest_packed_block(c, 1);
}

void AttendedPairs::account_for(LayerPart& part) {
  part.scale.pairs = 1 / static_cast<double>(part.tokens_per_key);
  if (part.selected_keys > 0)
    part.scale.pairs *= share_selected(part.c, part.selected_keys * part.tokens_per_key);
  if (documents_.size() > 1) part.scale.pairs *= share_within_documents(part.c);
}

}  // namespace ringbench
