#include "tool/impl/shrink/resizing.hpp"

#include <numeric>

#include "tool/base/lists.hpp"
#include "tool/impl/shrink/case_traits.hpp"

namespace ringbench {
namespace {

// Some of the numbers from 0 to `count` - 1, in rising order.
std::set<int64_t> rungs_below(int64_t count) {
  std::set<int64_t> rungs = {0, 3};
  for (int64_t power = 1; power < count; power *= 2) {
    if (power <= count / 2) rungs.insert({power, count - power});
  }
  rungs.erase(rungs.lower_bound(count), rungs.end());
  return rungs;
}

// The multiple of `unit` that is nearest to `size` * `to` / `from`, and at least `unit`.
int64_t scaled_size(int64_t size, int64_t from, int64_t to, int64_t unit = 1) {
  const int64_t units = (2 * size * to + from * unit) / (2 * from * unit);
  return std::max<int64_t>(units, 1) * unit;
}

int64_t total_length(const std::vector<int64_t>& documents) {
  return std::accumulate(documents.begin(), documents.end(), int64_t{0});
}

void limit_each(std::vector<int64_t>& lengths, int64_t limit) {
  for (int64_t& length : lengths) length = std::min(length, limit);
}

// A window of one key and a run of one position hide most bugs, so each stops short of that.
MaskEdges scaled_edges(MaskEdges edges, int64_t from, int64_t to) {
  const auto scale = [&](int64_t& size, int64_t least) {
    if (size > least) size = std::clamp(scaled_size(size, from, to), least, size);
  };
  for (int64_t* size : {&edges.window, &edges.chunk, &edges.block_causal}) scale(*size, 2);
  for (int64_t* side : {&edges.window_size.left, &edges.window_size.right}) scale(*side, 1);
  return edges;
}

// Drops the queries for which the documents have no room.
void cut_query_documents(Case& c) {
  if (c.query_documents.empty()) return;
  c.query_documents.resize(c.documents.size());
  for (size_t i = 0; i < c.documents.size(); ++i)
    c.query_documents[i] = std::min(c.query_documents[i], c.documents[i]);
  c.query_len = total_length(c.query_documents);
}

// Shares `c.query_len` out in multiples of `unit`. What one document cannot hold goes to the first
// that have room.
void scale_query_documents(Case& c, int64_t unit) {
  if (c.query_documents.empty()) return;
  const int64_t wanted = std::max(c.query_len, std::ssize(c.documents) * unit);
  c.query_documents.resize(c.documents.size());
  c.query_documents = scaled_documents(c.query_documents, wanted, unit);
  cut_query_documents(c);
  for (size_t i = 0; i < c.documents.size(); ++i) {
    const int64_t added = std::min(wanted - c.query_len, c.documents[i] - c.query_documents[i]);
    c.query_documents[i] += added;
    c.query_len += added;
  }
}

}  // namespace

std::vector<int64_t> smaller_counts(int64_t count, int64_t unit) {
  const int64_t remainder = count % unit;
  std::vector<int64_t> counts;
  for (const int64_t units : rungs_below(count / unit)) counts.push_back(units * unit + remainder);
  for (const int64_t rest : rungs_below(remainder)) counts.push_back(count - remainder + rest);
  std::erase(counts, 0);
  return counts;
}

std::vector<int64_t> scaled_documents(const std::vector<int64_t>& documents, int64_t seq_len,
                                      int64_t unit) {
  const int64_t count = std::min(std::ssize(documents), seq_len / unit);
  const int64_t old_length = total_length(documents);
  std::vector<int64_t> scaled;
  int64_t old_end = 0;
  int64_t start = 0;
  for (int64_t i = 0; i + 1 < count; ++i) {
    old_end += documents[i];
    const int64_t last_with_room = (seq_len / unit - (count - 1 - i)) * unit;
    const int64_t end =
        std::clamp(scaled_size(old_end, old_length, seq_len, unit), start + unit, last_with_room);
    scaled.push_back(end - start);
    start = end;
  }
  scaled.push_back(seq_len - start);
  return scaled;
}

Case scaled_to(const Case& c, int64_t seq_len, int ranks) {
  Case scaled = c;
  scaled.seq_len = seq_len;
  scaled.ranks = ranks;
  const auto unit_if = [&](bool was_even) { return was_even ? chunk_count(scaled) : 1; };

  scaled.query_len = seq_len;
  if (c.query_len != c.seq_len) {
    const int64_t unit = unit_if(c.query_len % chunk_count(c) == 0);
    scaled.query_len = scaled_size(c.query_len, c.seq_len, seq_len, unit);
  }
  if (!c.documents.empty()) {
    const CaseTraits traits = case_traits(c);
    const int64_t unit = unit_if(!traits.contains(CaseTrait::uneven_documents));
    scaled.documents = scaled_documents(c.documents, seq_len, unit);
    scale_query_documents(scaled, unit_if(!traits.contains(CaseTrait::uneven_queries)));
  }
  for (int64_t& length : scaled.lengths) length = scaled_size(length, c.seq_len, seq_len);
  for (int64_t& length : scaled.query_lengths)
    length = scaled_size(length, c.query_len, scaled.query_len);
  scaled.edges = scaled_edges(c.edges, c.seq_len, seq_len);
  return scaled;
}

Case cut_to(const Case& c, int64_t seq_len) {
  Case cut = c;
  cut.seq_len = seq_len;
  limit_each(cut.lengths, seq_len);
  if (c.query_len == c.seq_len) cut.query_len = seq_len;
  limit_each(cut.query_lengths, cut.query_len);

  cut.documents.clear();
  int64_t room = seq_len;
  for (const int64_t document : c.documents) {
    if (room > 0) cut.documents.push_back(std::min(document, room));
    room -= document;
  }
  cut_query_documents(cut);
  return cut;
}

Case with_documents(const Case& c, std::vector<int64_t> documents,
                    std::vector<int64_t> query_documents) {
  Case changed = cut_to(c, total_length(documents));
  changed.documents = std::move(documents);
  changed.query_documents = std::move(query_documents);
  cut_query_documents(changed);
  return changed;
}

Case with_query_len(Case c, int64_t query_len) {
  c.query_len = query_len;
  limit_each(c.query_lengths, query_len);
  const bool is_even = !case_traits(c).contains(CaseTrait::uneven_queries);
  scale_query_documents(c, is_even ? chunk_count(c) : 1);
  return c;
}

Case with_batch_rows(Case c, int64_t first, int64_t count) {
  c.batch = count;
  for (std::vector<int64_t>* list : {&c.lengths, &c.query_lengths}) {
    if (!list->empty()) *list = std::vector(list->begin() + first, list->begin() + first + count);
  }
  return c;
}

Case with_dims(Case c, int64_t head_dim, int64_t value_dim) {
  const bool has_default_scale = c.scale == default_scale(c);
  c.head_dim = head_dim;
  c.value_dim = value_dim;
  if (has_default_scale) c.scale = default_scale(c);
  return c;
}

}  // namespace ringbench
