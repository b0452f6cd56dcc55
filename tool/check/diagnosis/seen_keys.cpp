#include "tool/check/diagnosis/seen_keys.hpp"

#include <cmath>

#include "reference/vectors.hpp"

namespace ringbench {

SeenKeys::SeenKeys(const FailedTensor& failed, const RowId& query, const TokenInterval& within)
    : query_(query), within_(within) {
  // This many columns tell intervals apart, and the search takes time in proportion to them.
  constexpr size_t kMostColumns = 32;
  // This share of a row is several roundings of bf16, and far less than a wrong interval leaves.
  constexpr double kMostError = 0.03;
  std::vector<float> row(failed.c().value_dim);
  failed.reader(TensorId::out)(query, row);
  row.resize(std::min(row.size(), kMostColumns));
  const double size = norm_of(row);
  is_blank_ = !std::isnormal(size);
  if (is_blank_) return;

  const reference::Reach given = failed.mask().reach(query.batch, query.token);
  const reference::Mask mask{
      .reach = [&](int64_t,
                   int64_t) { return reference::Reach{within.first, within.last, given.position}; },
      .add_bias = failed.mask().add_bias};
  const RunningSums sums(failed, query, std::move(row), mask, within);
  const int64_t length = within.last - within.first;
  const auto place_of = [&](int64_t key) {
    return std::clamp<int64_t>(key - within.first, 0, length);
  };
  const TokenInterval places =
      sums.seen({place_of(given.first), place_of(given.last)}, place_of(given.position));
  best_ = {within.first + places.first, within.first + places.last};
  const double least = sums.misfit_if_seen(places);
  explains_row_ = least <= reference::square(kMostError * size);
  if (!explains_row_) return;

  // A row can come out exact by chance, so the unit is at least a small part of one rounding.
  const double unit = least + reference::square(unit_roundoff(failed.c().dtype) * size / 4);
  for (int64_t place = 0; place <= length; ++place) {
    by_first_.push_back(static_cast<float>(sums.misfit_if_seen({place, places.last}) / unit));
    by_last_.push_back(static_cast<float>(sums.misfit_if_seen({places.first, place}) / unit));
  }
}

double SeenKeys::misfit(const TokenInterval& keys) const {
  const bool is_within = within_.first <= keys.first && keys.last <= within_.last;
  if (!explains_row_ || !is_within || keys.first >= keys.last) return INFINITY;
  return by_first_[keys.first - within_.first] + by_last_[keys.last - within_.first] -
         by_first_[best_.first - within_.first];
}

}  // namespace ringbench
