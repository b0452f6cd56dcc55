#include "tool/problem/document_spans.hpp"

#include <algorithm>

namespace ringbench {
namespace {

// The queries are the last positions of the keys, or the first.
DocumentSpan aligned(const Case& c, DocumentSpan span) {
  switch (c.edges.align) {
    case CausalAlign::bottom_right:
      span.offset = span.key_end - span.query_end;
      break;
    case CausalAlign::top_left:
      span.offset = span.key_begin - span.query_begin;
      break;
  }
  return span;
}

DocumentSpan whole_row(const Case& c, int64_t b) {
  return aligned(c, {.query_end = c.real_queries(b), .key_end = c.real_keys(b)});
}

// Each document has queries of its own.
std::vector<DocumentSpan> spans_with_own_queries(const Case& c, int64_t b) {
  std::vector<DocumentSpan> spans;
  DocumentSpan span;
  for (size_t i = 0; i < c.documents.size() && span.key_end < c.real_keys(b); ++i) {
    const int64_t keys = std::min(c.documents[i], c.real_keys(b) - span.key_end);
    span = aligned(c, {.query_begin = span.query_end,
                       .query_end = span.query_end + std::min(c.query_documents[i], keys),
                       .key_begin = span.key_end,
                       .key_end = span.key_end + keys});
    spans.push_back(span);
  }
  return spans;
}

}  // namespace

std::vector<DocumentSpan> document_spans(const Case& c, int64_t b) {
  if (!c.query_documents.empty()) return spans_with_own_queries(c, b);
  const DocumentSpan row = whole_row(c, b);
  if (c.documents.empty()) return {row};

  // A query belongs to the document that holds its position.
  const auto query_at = [&](int64_t position) {
    return std::clamp<int64_t>(position - row.offset, 0, row.query_end);
  };
  std::vector<DocumentSpan> spans;
  spans.reserve(std::min(std::ssize(c.documents), row.key_end));
  int64_t begin = 0;
  for (const int64_t length : c.documents) {
    const int64_t end = std::min(begin + length, row.key_end);
    if (query_at(begin) < query_at(end)) {
      spans.push_back({.query_begin = query_at(begin),
                       .query_end = query_at(end),
                       .key_begin = begin,
                       .key_end = end,
                       .offset = row.offset});
    }
    begin = end;
  }
  return spans;
}

QueryPositions::QueryPositions(const Case& c, int64_t b)
    : spans_(c.query_documents.empty() ? std::vector{whole_row(c, b)} : document_spans(c, b)) {}

int64_t QueryPositions::operator()(int64_t query) const {
  const auto found = std::ranges::upper_bound(spans_.begin(), spans_.end() - 1, query, {},
                                              &DocumentSpan::query_end);
  return query + found->offset;
}

}  // namespace ringbench
