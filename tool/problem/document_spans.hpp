// Says which queries and keys each document of a case has, and where its queries are among its
// keys.
#pragma once

#include "tool/problem/case.hpp"

namespace ringbench {

// The queries [query_begin, query_end) see only the keys [key_begin, key_end). Query i is at
// position i + offset among the keys of its batch row. If the case has no documents and more
// queries than keys, that may lie before the first key or after the last.
struct DocumentSpan {
  int64_t query_begin = 0;
  int64_t query_end = 0;
  int64_t key_begin = 0;
  int64_t key_end = 0;
  int64_t offset = 0;
};

// The documents of batch row `b` that have a real query, in order and without their padding. A case
// without documents has one.
std::vector<DocumentSpan> document_spans(const Case& c, int64_t b);

// Gives the position of any query of one batch row. One that is in no document is placed as if it
// were in the next, or else the last.
class QueryPositions {
 public:
  QueryPositions(const Case& c, int64_t b);

  int64_t operator()(int64_t query) const;

 private:
  std::vector<DocumentSpan> spans_;
};

}  // namespace ringbench
