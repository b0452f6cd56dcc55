#include "tool/impl/shrink/smaller_cases.hpp"

#include <numeric>

#include "tool/impl/shrink/case_traits.hpp"
#include "tool/impl/shrink/resizing.hpp"

namespace ringbench {
namespace {

// Only so many of a list's first items are changed one by one. A longer list is halved first.
constexpr size_t kMostItemsChanged = 8;

Mask mask_of_kind(bool causal, bool padded) {
  if (padded) return causal ? Mask::padding_causal : Mask::padding;
  return causal ? Mask::causal : Mask::none;
}

int64_t rounded_up_to(int64_t count, int64_t unit) { return (count + unit - 1) / unit * unit; }

// The multiples of `unit` come first, for the functions that take no others.
std::vector<int64_t> smaller_counts_in_any_unit(int64_t count, int64_t unit) {
  std::vector<int64_t> counts = smaller_counts(count, unit);
  for (const int64_t smaller : smaller_counts(count)) counts.push_back(smaller);
  return counts;
}

// The items from `first` to `last` become one, which is their sum. An empty list stays so.
std::vector<int64_t> with_items_merged(std::vector<int64_t> list, size_t first, size_t last) {
  if (list.empty()) return list;
  list[first] = std::accumulate(list.begin() + first, list.begin() + last + 1, int64_t{0});
  list.erase(list.begin() + first + 1, list.begin() + last + 1);
  return list;
}

std::vector<int64_t> without_item(std::vector<int64_t> list, size_t index) {
  if (!list.empty()) list.erase(list.begin() + index);
  return list;
}

std::vector<int64_t> with_item(std::vector<int64_t> list, size_t index, int64_t value) {
  list[index] = value;
  return list;
}

void add_smaller_documents(const Case& c, std::vector<Case>& cases) {
  const std::vector<int64_t>& all = c.documents;
  const std::vector<int64_t>& queries = c.query_documents;
  if (all.empty()) return;
  const auto add_merged = [&](size_t first, size_t last) {
    cases.push_back(with_documents(c, with_items_merged(all, first, last),
                                   with_items_merged(queries, first, last)));
  };
  for (const int64_t count : smaller_counts(std::ssize(all))) add_merged(count - 1, all.size() - 1);
  cases.push_back(with_documents(c, scaled_documents(all, c.seq_len, chunk_count(c)), queries));

  for (size_t i = 0; i < std::min(all.size(), kMostItemsChanged); ++i) {
    if (all.size() > 1)
      cases.push_back(with_documents(c, without_item(all, i), without_item(queries, i)));
    if (i + 1 < all.size()) add_merged(i, i + 1);
    for (const int64_t length : smaller_counts(all[i], chunk_count(c)))
      cases.push_back(with_documents(c, with_item(all, i, length), queries));
  }
  for (size_t i = 0; i < std::min(queries.size(), kMostItemsChanged); ++i) {
    for (const int64_t count : smaller_counts(queries[i], chunk_count(c)))
      cases.push_back(with_documents(c, all, with_item(queries, i, count)));
  }
}

void add_nearer_edges(const Case& c, std::vector<Case>& cases) {
  for (const auto size : {&MaskEdges::window, &MaskEdges::chunk, &MaskEdges::block_causal}) {
    for (const int64_t smaller : smaller_counts(c.edges.*size))
      cases.emplace_back(c).edges.*size = smaller;
  }
  for (const auto side : {&WindowSize::left, &WindowSize::right}) {
    for (const int64_t smaller : smaller_counts(std::max<int64_t>(c.edges.window_size.*side, 0)))
      cases.emplace_back(c).edges.window_size.*side = smaller;
  }
}

void add_plainer_edges(const Case& c, std::vector<Case>& cases) {
  const MaskEdges plain;
  const auto without = [&](auto MaskEdges::* rule) {
    cases.emplace_back(c).edges.*rule = plain.*rule;
  };
  without(&MaskEdges::window);
  without(&MaskEdges::window_size);
  without(&MaskEdges::chunk);
  without(&MaskEdges::block_causal);
  without(&MaskEdges::align);
  if (c.edges.window_size) {
    // A bug that any window shows is then of one kind, whichever flag gave the window.
    without(&MaskEdges::window_size);
    cases.back().edges.window = std::min(std::max(c.edges.left(), c.edges.right()) + 1, kMaxLength);
  }
}

void add_shorter_rows(const Case& c, std::vector<int64_t> Case::* list, std::vector<Case>& cases) {
  for (size_t row = 0; row < std::min((c.*list).size(), kMostItemsChanged); ++row) {
    for (const int64_t length : smaller_counts((c.*list)[row]))
      (cases.emplace_back(c).*list)[row] = length;
  }
}

// Heads that the old ranks divided are rounded up, so that the new ranks do.
Case with_heads_for(Case c, int ranks) {
  const int64_t group = c.group();
  if (c.kv_heads % c.ranks == 0) {
    c.kv_heads = rounded_up_to(c.kv_heads, ranks);
    c.heads = c.kv_heads * group;
  } else if (c.heads % c.ranks == 0) {
    c.heads = rounded_up_to(c.heads, std::lcm<int64_t, int64_t>(c.kv_heads, ranks));
  }
  return c;
}

}  // namespace

std::vector<Case> without_a_feature(const Case& c) {
  const Case plain;
  std::vector<Case> cases;
  const auto without = [&](auto Case::* member) { cases.emplace_back(c).*member = plain.*member; };

  without(&Case::dout_scale);
  without(&Case::backward);
  cases.back().dout_scale = plain.dout_scale;
  without(&Case::micro_batches);
  without(&Case::strided);
  without(&Case::documents);
  cases.back().query_documents.clear();
  without(&Case::query_documents);
  add_plainer_edges(c, cases);
  without(&Case::softcap);
  without(&Case::alibi);
  without(&Case::sinks);
  without(&Case::ring_seq_size);
  without(&Case::dtype);
  without(&Case::kv_dtype);
  without(&Case::latent);
  without(&Case::query_lengths);
  without(&Case::lengths);
  cases.back().query_lengths.clear();
  cases.back().mask = mask_of_kind(is_causal(c.mask), /*padded=*/false);
  cases.emplace_back(c).mask = mask_of_kind(/*causal=*/true, is_padded(c.mask));
  cases.emplace_back(c).scale = default_scale(c);
  cases.emplace_back(c).value_dim = c.head_dim;
  cases.emplace_back(c).heads = c.kv_heads;
  cases.emplace_back(c).kv_heads = c.heads;
  cases.push_back(with_query_len(c, c.seq_len));
  cases.push_back(with_batch_rows(c, 0, 1));
  std::erase(cases, c);
  return cases;
}

std::vector<Case> with_smaller_batches(const Case& c) {
  std::vector<Case> cases;
  for (const int64_t count : smaller_counts(c.batch)) {
    // Rows differ in their padding, so it matters which of them stay.
    const int64_t starts = std::min<int64_t>(c.batch - count + 1, kMostItemsChanged);
    for (int64_t first = 0; first < starts; ++first)
      cases.push_back(with_batch_rows(c, first, count));
    cases.push_back(with_batch_rows(c, c.batch - count, count));
  }
  for (const int64_t count : smaller_counts(c.micro_batches))
    cases.emplace_back(c).micro_batches = static_cast<int>(count);
  return cases;
}

std::vector<Case> with_fewer_heads(const Case& c) {
  std::vector<Case> cases;
  for (const int64_t kv_heads : smaller_counts_in_any_unit(c.kv_heads, c.ranks)) {
    cases.emplace_back(c).kv_heads = kv_heads;
    cases.back().heads = kv_heads * c.group();
    cases.emplace_back(c).kv_heads = kv_heads;
  }
  for (const int64_t group : smaller_counts_in_any_unit(c.group(), c.ranks))
    cases.emplace_back(c).heads = c.kv_heads * group;
  return cases;
}

std::vector<Case> with_smaller_dims(const Case& c) {
  std::vector<Case> cases;
  for (const int64_t dim : smaller_counts(c.head_dim, kDimAlignment)) {
    cases.push_back(with_dims(c, dim, dim));
    cases.push_back(with_dims(c, dim, c.value_dim));
  }
  for (const int64_t dim : smaller_counts(c.value_dim, kDimAlignment))
    cases.push_back(with_dims(c, c.head_dim, dim));
  return cases;
}

std::vector<Case> with_fewer_tokens(const Case& c) {
  std::vector<Case> cases;
  for (const int64_t seq_len : smaller_counts(c.seq_len, chunk_count(c))) {
    cases.push_back(scaled_to(c, seq_len, c.ranks));
    cases.push_back(cut_to(c, seq_len));
  }
  for (const int64_t query_len : smaller_counts(c.query_len, chunk_count(c)))
    cases.push_back(with_query_len(c, query_len));
  return cases;
}

std::vector<Case> with_smaller_masks(const Case& c) {
  std::vector<Case> cases;
  add_nearer_edges(c, cases);
  add_smaller_documents(c, cases);
  add_shorter_rows(c, &Case::lengths, cases);
  add_shorter_rows(c, &Case::query_lengths, cases);
  return cases;
}

std::vector<Case> with_fewer_groups(const Case& c) {
  std::vector<Case> cases;
  for (const int64_t groups : smaller_counts(c.groups))
    cases.emplace_back(c).groups = static_cast<int>(groups);
  return cases;
}

std::vector<Case> on_ranks(const Case& c, int ranks) {
  const Case with_heads = with_heads_for(c, ranks);
  const int64_t unit = int64_t{2} * ranks;
  const int64_t same_shards = (c.seq_len * ranks + c.ranks - 1) / c.ranks;
  std::vector<Case> cases;
  for (const int64_t seq_len : {same_shards, c.seq_len, c.seq_len - c.seq_len % unit,
                                rounded_up_to(c.seq_len, unit), c.seq_len - 1, c.seq_len + 1}) {
    if (seq_len == 0) continue;
    Case scaled = scaled_to(with_heads, seq_len, ranks);
    cases.push_back(scaled);
    scaled.edges = c.edges;
    cases.push_back(scaled);
  }
  return cases;
}

std::vector<Checking> with_plainer_inputs(const Checking& checking) {
  std::vector<Checking> plainer;
  const auto add_pattern = [&](Pattern pattern) {
    if (pattern == Pattern::file || checking.patterns == std::vector{pattern}) return;
    Checking& one = plainer.emplace_back(checking);
    one.patterns = {pattern};
    one.inputs.clear();
    one.ignore.clear();
  };
  add_pattern(Pattern::random);
  for (const Pattern pattern : checking.patterns) add_pattern(pattern);
  if (checking.input_std != 1) plainer.emplace_back(checking).input_std = 1;
  return plainer;
}

}  // namespace ringbench
