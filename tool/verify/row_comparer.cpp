#include "tool/verify/row_comparer.hpp"

#include <cmath>
#include <numeric>

#include "tool/base/text.hpp"

namespace ringbench {
namespace {

// This is infinite unless both are finite or both are the same infinity, so NaN cannot slip
// through.
double distance(double actual, double expected) {
  if (actual == expected) return 0;
  if (!std::isfinite(actual) || !std::isfinite(expected)) return INFINITY;
  return std::abs(actual - expected);
}

// An error of 0 gives 0, even if the tolerance is 0 too.
double ratio(double error, double tolerance) { return error == 0 ? 0 : error / tolerance; }

// The share of a row's size that can lie in one element. It is 1 / sqrt(dim) if the channels are
// alike, and nearly 1 if one of them is an outlier.
double largest_channel_share(const std::vector<ExpectedRow>& rows) {
  if (rows.empty() || rows.front().value.size() == 1) return 1;
  std::vector<double> channels(rows.front().value.size());
  for (const ExpectedRow& row : rows) {
    for (size_t d = 0; d < channels.size(); ++d) channels[d] += row.value[d] * row.value[d];
  }
  const double total = std::accumulate(channels.begin(), channels.end(), 0.0);
  if (total > 0) return std::sqrt(std::ranges::max(channels) / total);
  return std::sqrt(1.0 / channels.size());
}

// The dtype's own atol suits values up to about 4, and scores up to about 100. It is doubled as
// often as larger ones need.
double default_atol(DType dtype, const std::vector<ExpectedRow>& rows) {
  const double share = largest_channel_share(rows);
  double largest_value = 0;
  double noise = 0;
  for (const ExpectedRow& row : rows) {
    noise = std::max(noise, row.noise);
    largest_value = std::max(largest_value, 2 * row.size * share);
    if (row.value.size() == 1) continue;
    for (const double value : row.value) largest_value = std::max(largest_value, std::abs(value));
  }
  const double usual = traits_of(dtype).default_tolerance;
  const double growth = std::max(1.0, noise / usual) * std::max(1.0, largest_value / 4);
  return usual * std::exp2(std::ceil(std::log2(growth)));
}

// Whether no value within fp32's noise of `expected` rounds to `actual`.
bool misrounded(DType dtype, float actual, double expected, const ExpectedRow& row) {
  const double slack = row.noise * (std::abs(expected) + row.size / std::sqrt(row.value.size()));
  return actual < round_to(dtype, static_cast<float>(expected - slack)) ||
         actual > round_to(dtype, static_cast<float>(expected + slack));
}

}  // namespace

RowComparer::RowComparer(const Job& job, Pattern pattern, TensorId tensor)
    : job_(job),
      dtype_(job.c.dtype),
      check_{.tensor = tensor, .pattern = pattern, .allclose = true},
      counts_misrounded_(pattern == Pattern::uniform && tensor == TensorId::out &&
                         rounds_only_the_output(job.c)) {
  check_.atol = job.checking.atol.value_or(traits_of(dtype_).default_tolerance);
  check_.rtol = job.checking.rtol.value_or(traits_of(dtype_).default_tolerance);
}

void RowComparer::expect(const std::vector<ExpectedRow>& rows) {
  if (!job_.checking.atol) check_.atol = std::max(check_.atol, default_atol(dtype_, rows));
}

// An element is allclose if this is at most 1.
double RowComparer::share_of_tolerance(double error, double expected) const {
  if (std::isinf(error)) return error;
  return ratio(error, check_.atol + check_.rtol * std::abs(expected));
}

double RowComparer::add(int rank, const RowId& id, const ExpectedRow& row,
                        std::span<const float> actual) {
  const auto element = [&](int64_t d) {
    return Worst{
        .row = id, .index = d, .rank = rank, .actual = actual[d], .expected = row.value[d]};
  };
  const DType rounded_to = dtype_of(job_.c, check_.tensor);
  double squares = 0;
  double largest_error = 0;
  int64_t worst_index = 0;
  for (int64_t d = 0; d < std::ssize(row.value); ++d) {
    const double exact = row.value[d];
    const double error = distance(actual[d], exact);
    const double rounding = distance(round_to(rounded_to, static_cast<float>(exact)), exact);
    squares += error * error;
    squared_roundings_ += rounding * rounding;
    if (error > largest_error) {
      largest_error = error;
      worst_index = d;
    }
    if (error > check_.atol && share_of_tolerance(error, exact) > largest_share_) {
      largest_share_ = share_of_tolerance(error, exact);
      least_close_ = element(d);
      check_.allclose = false;
    }
    if (counts_misrounded_) misrounded_ += misrounded(dtype_, actual[d], exact, row);
  }
  const double error = std::sqrt(squares);
  const double share = ratio(error, row.bound);
  if (elements_ == 0 || share > check_.share_of_bound) {
    check_.share_of_bound = share;
    check_.worst = element(worst_index);
  }
  elements_ += std::ssize(row.value);
  squared_errors_ += squares;
  check_.max_abs_error = std::max(check_.max_abs_error, largest_error);
  // A row that underflows counts as being as large as its bound implies.
  const double size = std::max(row.size, row.bound / (5 * (unit_roundoff(dtype_) + row.noise)));
  check_.max_row_error = std::max(check_.max_row_error, ratio(error, size));
  return share;
}

// If several things are wrong, the failure names the gravest.
Check RowComparer::finish() {
  if (counts_misrounded_) check_.misrounded_share = ratio(misrounded_, elements_);
  if (const double ratio = squared_errors_ / squared_roundings_; std::isfinite(ratio))
    check_.rms_roundings = std::sqrt(ratio);
  if (check_.share_of_bound > 1) {
    check_.failure = text("an error of {:.3g} times what rounding explains", check_.share_of_bound);
  } else if (!check_.allclose) {
    check_.worst = least_close_;
    check_.failure = text("not allclose at atol {:g}, rtol {:g}", check_.atol, check_.rtol);
  } else if (check_.misrounded_share.value_or(0) > kMostMisrounded) {
    check_.failure = text("{:.0f}% of the values are misrounded, as when sums are kept in 16 bits",
                          100 * *check_.misrounded_share);
  }
  return check_;
}

}  // namespace ringbench
