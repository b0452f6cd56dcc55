#include "tool/verify/verdict.hpp"

#include <cmath>
#include <numeric>

#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"
#include "tool/verify/bounds.hpp"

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

// Compares the ranks' sampled rows of one tensor with the reference's, and fills in a Check.
class RowComparer {
 public:
  RowComparer(const Comparison& comparison, Check& check)
      : dtype_(comparison.job.c.dtype),
        copies_(comparison.copies),
        rows_(comparison.sample.rows_of(check.tensor)),
        expected_(comparison.expected.at(check.tensor)),
        check_(check),
        times_reported_(rows_.size()),
        counts_misrounded_(check.pattern == Pattern::uniform && check.tensor == TensorId::out &&
                           rounds_only_the_output(comparison.job.c)) {
    const Checking& checking = comparison.job.checking;
    check.atol = checking.atol.value_or(default_atol(dtype_, expected_));
    check.rtol = checking.rtol.value_or(traits_of(dtype_).default_tolerance);
    check.rows_checked = std::ssize(rows_);
  }

  void add_rank(int rank, const Observed& observed) {
    const float* values = observed.values.data();
    for (const int64_t index : observed.indices) {
      ++times_reported_[index];
      add_row(rank, rows_[index], expected_[index], values);
      values += expected_[index].value.size();
    }
  }

  // If several things are wrong, the failure names the gravest.
  void finish() {
    if (counts_misrounded_) check_.misrounded_share = ratio(misrounded_, elements_);
    const auto odd = std::ranges::find_if(times_reported_, [&](int n) { return n != copies_; });
    if (odd != times_reported_.end()) {
      const size_t index = odd - times_reported_.begin();
      check_.allclose = false;
      check_.worst = {.row = rows_[index], .actual = NAN, .expected = expected_[index].value[0]};
      check_.failure =
          text("a row was computed by {} instead of {}", counted(*odd, "rank"), copies_);
    } else if (check_.share_of_bound > 1) {
      check_.failure =
          text("an error of {:.3g} times what rounding explains", check_.share_of_bound);
    } else if (!check_.allclose) {
      check_.worst = least_close_;
      check_.failure = text("not allclose at atol {:g}, rtol {:g}", check_.atol, check_.rtol);
    } else if (check_.misrounded_share.value_or(0) > kMostMisrounded) {
      check_.failure =
          text("{:.0f}% of the values are misrounded, as when sums are kept in 16 bits",
               100 * *check_.misrounded_share);
    }
  }

 private:
  // An element is allclose if this is at most 1.
  double share_of_tolerance(double error, double expected) const {
    if (std::isinf(error)) return error;
    return ratio(error, check_.atol + check_.rtol * std::abs(expected));
  }

  void add_row(int rank, const RowId& id, const ExpectedRow& row, const float* actual) {
    const auto element = [&](int64_t d) {
      return Worst{
          .row = id, .index = d, .rank = rank, .actual = actual[d], .expected = row.value[d]};
    };
    double squares = 0;
    double largest_error = 0;
    int64_t worst_index = 0;
    for (int64_t d = 0; d < std::ssize(row.value); ++d) {
      const double error = distance(actual[d], row.value[d]);
      squares += error * error;
      if (error > largest_error) {
        largest_error = error;
        worst_index = d;
      }
      if (const double share = share_of_tolerance(error, row.value[d]); share > largest_share_) {
        largest_share_ = share;
        least_close_ = element(d);
        check_.allclose = false;
      }
      if (counts_misrounded_) misrounded_ += misrounded(dtype_, actual[d], row.value[d], row);
    }
    const double error = std::sqrt(squares);
    const double share = ratio(error, row.bound);
    if (elements_ == 0 || share > check_.share_of_bound) {
      check_.share_of_bound = share;
      check_.worst = element(worst_index);
    }
    elements_ += std::ssize(row.value);
    check_.max_abs_error = std::max(check_.max_abs_error, largest_error);
    // A row that underflows counts as being as large as its bound implies.
    const double size = std::max(row.size, row.bound / (5 * (unit_roundoff(dtype_) + row.noise)));
    check_.max_row_error = std::max(check_.max_row_error, ratio(error, size));
  }

  DType dtype_;
  int copies_;
  const std::vector<RowId>& rows_;
  const std::vector<ExpectedRow>& expected_;
  Check& check_;
  std::vector<int> times_reported_;
  bool counts_misrounded_;
  int64_t elements_ = 0;
  int64_t misrounded_ = 0;
  double largest_share_ = 1;  // This is the share_of_tolerance of `least_close_`.
  Worst least_close_;
};

// Fails the check if the ranks' scans of all their rows found bad ones.
void add_bad_rows(Check& check, const std::vector<const Observed*>& by_rank) {
  int64_t bad_rows = 0;
  for (int rank = static_cast<int>(by_rank.size()) - 1; rank >= 0; --rank) {
    if (by_rank[rank]->bad_rows == 0) continue;
    bad_rows += by_rank[rank]->bad_rows;
    // A bad element of a sampled row says more, because the reference's value is known.
    const bool says_more =
        !std::isfinite(check.worst.actual) && std::isfinite(check.worst.expected);
    if (says_more) continue;
    check.worst = by_rank[rank]->first_bad;
    check.worst.rank = rank;
  }
  if (bad_rows == 0) return;
  const std::string_view what = is_cache(check.tensor) ? "the wrong bits" : "NaN or infinity";
  check.allclose = false;
  check.failure = text("{} in {}", what, counted(bad_rows, "row"));
}

// Whether the element is infinite because even its exact value does not fit the dtype.
bool overflows(const Worst& element, DType dtype) {
  return std::isinf(element.actual) && std::isfinite(element.expected) &&
         std::isinf(round_to(dtype, static_cast<float>(element.expected)));
}

}  // namespace

Check compare(const Comparison& comparison, const std::vector<const Observed*>& by_rank) {
  const Job& job = comparison.job;
  Check check{.tensor = by_rank.front()->tensor, .pattern = comparison.pattern, .allclose = true};
  for (const Observed* observed : by_rank) check.rows += observed->rows;
  if (is_cache(check.tensor)) {
    check.rows_checked = check.rows;  // The ranks have compared every slot themselves.
  } else {
    check.rows /= comparison.copies;
    RowComparer comparer(comparison, check);
    for (size_t rank = 0; rank < by_rank.size(); ++rank) comparer.add_rank(rank, *by_rank[rank]);
    comparer.finish();
  }
  add_bad_rows(check, by_rank);
  if (!is_cache(check.tensor) && overflows(check.worst, job.c.dtype))
    check.failure += text(", as the exact value is too large for {}", name_of(job.c.dtype));
  check.passed = job.checking.verdict == Verdict::allclose ? check.allclose : check.failure.empty();
  return check;
}

std::string describe_failure(const Check& check) {
  const Worst& w = check.worst;
  std::string place = text("batch row {}, token {}, head {}", w.row.batch, w.row.token, w.row.head);
  if (check.tensor != TensorId::lse) place += text(", element {}", w.index);
  if (w.rank >= 0) {
    place += text(", on rank {}: {:.7g}", w.rank, w.actual);
    if (!std::isnan(w.expected)) place += text(" against the reference's {:.7g}", w.expected);
  }
  return text("{} ({}): {}; worst at {}", name_of(check.tensor), name_of(check.pattern),
              check.failure, place);
}

}  // namespace ringbench
