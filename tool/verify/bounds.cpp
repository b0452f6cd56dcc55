#include "tool/verify/bounds.hpp"

#include <algorithm>

#include "reference/vectors.hpp"

namespace ringbench {

double fp32_noise(const Case& c, const reference::Query& query) {
  double lse = 0;  // It stays 0 for a query that sees no key.
  if (std::isfinite(query.lse)) lse = std::abs(query.lse);
  const double score = (4 + std::sqrt(c.head_dim)) * query.score_size + 8 * c.softcap;
  const double merges = (4 + 2 * c.ranks) * (lse + 1);
  const double sum =
      static_cast<double>(std::min(query.keys_seen, ceil_div(c.seq_len, c.ranks))) / 16;
  const double exponential = traits_of(c.dtype).exp_roundings;
  return unit_roundoff(DType::fp32) * (score + merges + sum + exponential);
}

double row_bound(DType dtype, const reference::Sum& row, double noise) {
  const double underflow = traits_of(dtype).underflow;
  // The row's own elements can underflow too, unless it is an empty sum.
  double own_elements = 0;
  if (row.exposure > 0) own_elements = std::sqrt(row.value.size());
  return (unit_roundoff(dtype) + noise) * (2 * reference::norm(row.value) + 3 * row.terms) +
         underflow * (3 * row.exposure + own_elements);
}

double row_size(const reference::Sum& row) {
  return std::max(reference::norm(row.value), row.terms);
}

}  // namespace ringbench
