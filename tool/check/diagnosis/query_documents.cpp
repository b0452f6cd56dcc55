// These hypotheses say that the documents have the keys that were given, but other queries.
#include <ranges>

#include "tool/base/text.hpp"
#include "tool/base/thousands.hpp"
#include "tool/check/diagnosis/seen_keys.hpp"

namespace ringbench {
namespace {

// Queries come in the order of their documents, so bisection finds where each document's end. The
// list is empty if they do not, or if a document has none.
std::vector<int64_t> observed_query_counts(const FailedTensor& failed, int64_t batch) {
  const Case& c = failed.c();
  std::vector<int64_t> counts;
  TokenInterval keys;
  int64_t first = 0;
  for (const int64_t length : c.documents) {
    keys = {keys.last, keys.last + length};
    const auto is_inside = [&](int64_t query) {
      return SeenKeys(failed, {.batch = batch, .token = query}, keys).explains_row();
    };
    if (first == c.query_len || !is_inside(first)) return {};
    int64_t count = 1;
    // In decode a document has one query, which the next one shows at once.
    if (const int64_t end = std::min(first + length, c.query_len);
        first + 1 < end && is_inside(first + 1)) {
      const auto rest = std::views::iota(first + 2, end);
      count = 2 + (std::ranges::partition_point(rest, is_inside) - rest.begin());
    }
    counts.push_back(count);
    first += count;
  }
  if (first < c.query_len) return {};
  return counts;
}

Hypothesis with_query_counts(const FailedTensor& failed, std::string description,
                             const std::vector<int64_t>& counts) {
  return other_mask(failed, std::move(description), [&failed, counts] {
    reference::MaskRules rules = failed.input().mask;
    rules.pack(failed.c().documents, counts);
    return reference::mask_of(std::move(rules));
  });
}

}  // namespace

HypothesisGroups other_query_documents(const FailedTensor& failed) {
  const Case& c = failed.c();
  if (c.documents.empty() || c.query_len >= c.seq_len || !c.query_lengths.empty()) return {};
  HypothesisGroups groups;
  if (!c.query_documents.empty()) {
    groups.push_back({with_query_counts(
        failed,
        "attention that places the queries in the whole sequence, not in their own documents "
        "(without --query-documents)",
        {})});
  }
  int64_t batch = 0;
  if (!c.lengths.empty()) batch = std::ranges::max_element(c.lengths) - c.lengths.begin();
  if (failed.tensor != TensorId::out || c.real_keys(batch) < c.seq_len) return groups;
  const std::vector<int64_t> counts = observed_query_counts(failed, batch);
  if (counts.empty() || counts == c.query_documents) return groups;
  groups.push_back({with_query_counts(
      failed,
      text("attention in which each document has queries of its own (--query-documents {})",
           unmistakable_list(join(counts, ","))),
      counts)});
  return groups;
}

}  // namespace ringbench
