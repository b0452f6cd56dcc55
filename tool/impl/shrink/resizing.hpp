// Changes one size of a case, and the fields that must agree with it.
#pragma once

#include "tool/problem/case.hpp"

namespace ringbench {

// Positive counts below `count`, to try in this order. They are the first few, then powers of two,
// and then ever nearer to `count`, so that a search by repeated tries takes few of them. They keep
// the remainder that `count` leaves by `unit`, but for some that only cut that remainder.
std::vector<int64_t> smaller_counts(int64_t count, int64_t unit = 1);

// The queries, the documents, the padding, the window and the runs keep their share of the length.
// Sizes that twice the ranks divided are rounded so that twice the new `ranks` do.
Case scaled_to(const Case& c, int64_t seq_len, int ranks);

// The sequence loses its end, and all that lies before that stays as it is.
Case cut_to(const Case& c, int64_t seq_len);

// Rounds the documents to multiples of `unit`. There are fewer if there is no room for them all.
std::vector<int64_t> scaled_documents(const std::vector<int64_t>& documents, int64_t seq_len,
                                      int64_t unit);

// The length becomes the documents' total. `query_documents` is empty if the case has none, and is
// otherwise cut to fit the documents.
Case with_documents(const Case& c, std::vector<int64_t> documents,
                    std::vector<int64_t> query_documents);

// Documents that have their own queries keep their shares of them, and at least one each.
Case with_query_len(Case c, int64_t query_len);

// It keeps `count` batch rows, from `first` on.
Case with_batch_rows(Case c, int64_t first, int64_t count);

// A scale that was the default stays the default.
Case with_dims(Case c, int64_t head_dim, int64_t value_dim);

}  // namespace ringbench
