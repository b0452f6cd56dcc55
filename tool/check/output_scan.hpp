// This reads every row of an output once. It finds the rows that are wrong whatever the reference
// says, takes the totals for the invariants, and picks out the rows that look least like the rest.
#pragma once

#include "tool/check/check_input.hpp"
#include "tool/verify/invariants.hpp"

namespace ringbench {

// Only a real row has a value that the reference can give.
enum class RowKind : uint8_t { real, sees_no_key, padding };

class RowKinds {
 public:
  RowKinds(const CheckInput& input, const reference::Mask& mask, ParallelFor& parallel);

  RowKind of_query(const RowId& row) const {
    return queries_[(row.batch * query_len_ + row.token) * heads_ + row.head];
  }
  RowKind of_key(const RowId& row) const { return keys_[row.batch * seq_len_ + row.token]; }
  RowKind of(TensorId tensor, const RowId& row) const;

 private:
  int64_t query_len_, seq_len_, heads_;
  std::vector<RowKind> queries_, keys_;
};

// Finds every copy of a token among the parts of an output, which must outlive it.
class OutputCopies {
 public:
  OutputCopies(const GivenOutput& output, const Shape& shape);

  struct Place {
    int32_t rank = -1;
    int32_t row = 0;
    bool operator==(const Place&) const = default;
  };

  Place first(int64_t batch, int64_t token) const { return firsts_[batch * tokens_ + token]; }

  // Reads each copy of the row into `values` in turn, and calls visit(its rank).
  template <class Visit>
  void for_each(const RowId& row, std::span<float> values, Visit visit) const {
    const auto read = [&](const Place& place) {
      output_->parts[place.rank].read({row.batch, place.row, row.head}, values);
      visit(place.rank);
    };
    if (const Place place = first(row.batch, row.token); place.rank >= 0) read(place);
    const auto [begin, end] = others_.equal_range(row.batch * tokens_ + row.token);
    for (auto other = begin; other != end; ++other) read(other->second);
  }

 private:
  const GivenOutput* output_;
  int64_t tokens_;
  std::vector<Place> firsts_;
  std::multimap<int64_t, Place> others_;
};

struct BadRows {
  int64_t count = 0;
  Worst first;
};

struct OutputScan {
  int64_t rows = 0;              // It counts the real rows.
  int64_t rows_without_key = 0;  // These are queries that see no key.

  BadRows not_finite;          // These are real rows.
  BadRows not_finite_padding;  // These are padding, or queries that see no key.
  BadRows nonzero_padding;     // These are padded rows of a gradient that should be zero.
  BadRows finite_empty_lse;    // Under --shards partial, these would take weight in a merge.

  std::vector<std::vector<HeadTotals>> totals;  // There is a list for each part.
  std::vector<RowId> unusual_rows;
};

OutputScan scan_output(const CheckInput& input, TensorId tensor, const RowKinds& kinds,
                       const OutputCopies& copies, const ParallelFor& parallel);

}  // namespace ringbench
