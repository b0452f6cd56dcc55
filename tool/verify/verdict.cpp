#include "tool/verify/verdict.hpp"

#include <cmath>
#include <numeric>

#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"
#include "tool/verify/bounds.hpp"

namespace ringbench {
namespace {

// Infinite unless both are the same infinity or both are finite, so that NaN cannot slip through.
double distance(double actual, double expected) {
  if (actual == expected) return 0;
  return std::isfinite(actual) && std::isfinite(expected) ? std::abs(actual - expected) : INFINITY;
}

double ratio(double error, double limit) { return error == 0 ? 0 : error / limit; }

// The share of a row's size that can lie in one element: 1 / sqrt(dim) if the channels are alike,
// and nearly all where one is an outlier.
double concentration(const std::vector<ExpectedRow>& rows) {
  if (rows.empty() || rows.front().value.size() == 1) return 1;
  std::vector<double> channels(rows.front().value.size());
  for (const ExpectedRow& row : rows) {
    for (size_t d = 0; d < channels.size(); ++d) channels[d] += row.value[d] * row.value[d];
  }
  const double total = std::accumulate(channels.begin(), channels.end(), 0.0);
  return std::sqrt(total > 0 ? std::ranges::max(channels) / total : 1.0 / channels.size());
}

// A fixed atol suits values up to about 4, and scores up to about 100. It grows with larger ones.
double default_atol(DType dtype, const std::vector<ExpectedRow>& rows) {
  const double share = concentration(rows);
  double peak = 0;
  double noise = 0;
  for (const ExpectedRow& row : rows) {
    noise = std::max(noise, row.noise);
    peak = std::max(peak, 2 * row.size * share);
    if (row.value.size() == 1) continue;
    for (const double value : row.value) peak = std::max(peak, std::abs(value));
  }
  const double growth =
      std::max(1.0, noise / traits_of(dtype).default_tolerance) * std::max(1.0, peak / 4);
  return traits_of(dtype).default_tolerance * std::exp2(std::ceil(std::log2(growth)));
}

// Whether no value within fp32's noise of `expected` rounds to `actual`.
bool misrounded(DType dtype, float actual, double expected, const ExpectedRow& row) {
  const double slack = row.noise * (std::abs(expected) + row.size / std::sqrt(row.value.size()));
  return actual < round_to(dtype, static_cast<float>(expected - slack)) ||
         actual > round_to(dtype, static_cast<float>(expected + slack));
}

class Judge {
 public:
  Judge(const Comparison& comparison, Check& check)
      : job_(comparison.job),
        rows_(comparison.sample.rows_of(check.tensor)),
        expected_(comparison.expected.at(check.tensor)),
        check_(check),
        reports_(rows_.size()) {
    const Case& c = job_.c;
    check.atol = job_.checking.atol.value_or(default_atol(c.dtype, expected_));
    check.rtol = job_.checking.rtol.value_or(traits_of(c.dtype).default_tolerance);
    check.rows_checked = std::ssize(rows_);
    counts_rounding_ = check.pattern == Pattern::uniform && check.tensor == TensorId::out &&
                       rounds_only_the_output(c);
  }

  void hear(int rank, const Observed& observed) {
    const float* values = observed.values.data();
    for (const int64_t index : observed.indices) {
      ++reports_[index];
      hear_row(rank, rows_[index], expected_[index], values);
      values += expected_[index].value.size();
    }
  }

  // Sets the failure, the gravest first.
  void conclude(int copies) {
    if (counts_rounding_) check_.misrounded_share = ratio(misrounded_, elements_);
    const auto odd = std::ranges::find_if(reports_, [&](int count) { return count != copies; });
    if (odd != reports_.end()) {
      const size_t index = odd - reports_.begin();
      check_.allclose = false;
      check_.worst = {rows_[index], 0, -1, NAN, expected_[index].value[0]};
      check_.failure =
          text("a row was computed by {} instead of {}", counted(*odd, "rank"), copies);
    } else if (check_.share_of_bound > 1) {
      check_.failure =
          text("an error of {:.3g} times what rounding explains", check_.share_of_bound);
    } else if (!check_.allclose) {
      check_.worst = furthest_from_close_;
      check_.failure = text("not allclose at atol {:g}, rtol {:g}", check_.atol, check_.rtol);
    } else if (check_.misrounded_share.value_or(0) > kMostMisrounded) {
      check_.failure =
          text("{:.0f}% of the values are misrounded, as when sums are kept in 16 bits",
               100 * *check_.misrounded_share);
    }
  }

 private:
  void hear_row(int rank, const RowId& id, const ExpectedRow& row, const float* actual) {
    double squares = 0;
    double largest = -1;
    Worst worst;
    for (int64_t d = 0; d < std::ssize(row.value); ++d) {
      const double error = distance(actual[d], row.value[d]);
      const Worst element{id, d, rank, actual[d], row.value[d]};
      squares += error * error;
      if (error > largest) std::tie(largest, worst) = std::pair(error, element);
      const double excess = std::isinf(error)
                                ? error
                                : ratio(error, check_.atol + check_.rtol * std::abs(row.value[d]));
      if (excess > largest_excess_) {
        std::tie(largest_excess_, furthest_from_close_) = std::pair(excess, element);
        check_.allclose = false;
      }
      if (counts_rounding_) misrounded_ += misrounded(job_.c.dtype, actual[d], row.value[d], row);
    }
    const double error = std::sqrt(squares);
    const double share = ratio(error, row.bound);
    if (elements_ == 0 || share > check_.share_of_bound) {
      check_.share_of_bound = share;
      check_.worst = worst;
    }
    elements_ += std::ssize(row.value);
    check_.max_abs_error = std::max(check_.max_abs_error, largest);
    // A row that underflows is as large as its bound says that it could be.
    const double size =
        std::max(row.size, row.bound / (5 * (unit_roundoff(job_.c.dtype) + row.noise)));
    check_.max_row_error = std::max(check_.max_row_error, ratio(error, size));
  }

  const Job& job_;
  const std::vector<RowId>& rows_;
  const std::vector<ExpectedRow>& expected_;
  Check& check_;
  std::vector<int> reports_;
  bool counts_rounding_ = false;
  int64_t elements_ = 0;
  int64_t misrounded_ = 0;
  double largest_excess_ = 1;
  Worst furthest_from_close_;
};

}  // namespace

Check compare(const Comparison& comparison, const std::vector<const Observed*>& by_rank) {
  Check check{.tensor = by_rank.front()->tensor, .pattern = comparison.pattern, .allclose = true};
  const bool cache = is_cache(check.tensor);
  for (const Observed* observed : by_rank) check.rows += observed->rows;
  if (cache) {
    check.rows_checked = check.rows;
  } else {
    check.rows /= comparison.copies;
    Judge judge(comparison, check);
    for (size_t rank = 0; rank < by_rank.size(); ++rank) judge.hear(rank, *by_rank[rank]);
    judge.conclude(comparison.copies);
  }

  int64_t bad_rows = 0;
  for (int rank = static_cast<int>(by_rank.size()) - 1; rank >= 0; --rank) {
    if (by_rank[rank]->bad_rows == 0) continue;
    bad_rows += by_rank[rank]->bad_rows;
    if (std::isfinite(check.worst.actual) || !std::isfinite(check.worst.expected)) {
      check.worst = by_rank[rank]->first_bad;
      check.worst.rank = rank;
    }
    check.allclose = false;
    check.failure =
        text("{} in {}", cache ? "the wrong bits" : "NaN or infinity", counted(bad_rows, "row"));
  }
  if (const double exact = check.worst.expected;
      !cache && std::isfinite(exact) && std::isinf(check.worst.actual) &&
      std::isinf(round_to(comparison.job.c.dtype, static_cast<float>(exact)))) {
    check.failure +=
        text(", as the exact value is too large for {}", name_of(comparison.job.c.dtype));
  }
  check.passed =
      comparison.job.checking.verdict == Verdict::allclose ? check.allclose : check.failure.empty();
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
