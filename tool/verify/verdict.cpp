#include "tool/verify/verdict.hpp"

#include <cmath>

#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"
#include "tool/verify/row_comparer.hpp"

namespace ringbench {
namespace {

using Reports = std::vector<const Observed*>;  // Each rank's report of one tensor.

Check compare_sampled_rows(const Comparison& comparison, TensorId tensor, const Reports& reports) {
  const std::vector<RowId>& ids = comparison.sample.rows_of(tensor);
  const std::vector<ExpectedRow>& expected = comparison.expected.rows.at(tensor);
  RowComparer comparer(comparison.job, comparison.pattern, tensor);
  comparer.expect(expected);
  std::vector<int> times_reported(ids.size());
  std::vector<ComparedRow> rows(ids.size());  // Each is the worst copy of its row.
  std::vector<double> shares(ids.size(), -1);
  for (int rank = 0; rank < std::ssize(reports); ++rank) {
    std::span<const float> values = reports[rank]->values;
    for (const int64_t i : reports[rank]->indices) {
      const std::span<const float> actual = values.first(expected[i].value.size());
      values = values.subspan(actual.size());
      ++times_reported[i];
      const double share = comparer.add(rank, ids[i], expected[i], actual);
      if (share <= shares[i]) continue;
      shares[i] = share;
      rows[i] = {.id = ids[i], .rank = rank, .expected = &expected[i], .actual = actual};
    }
  }
  Check check = comparer.finish();
  check.rows_checked = std::ssize(ids);

  const auto odd =
      std::ranges::find_if(times_reported, [&](int times) { return times != comparison.copies; });
  if (odd != times_reported.end()) {
    const size_t i = odd - times_reported.begin();
    check.allclose = false;
    check.worst = {.row = ids[i], .actual = NAN, .expected = expected[i].value[0]};
    check.failure =
        text("a row was computed by {} instead of {}", counted(*odd, "rank"), comparison.copies);
  } else if (check.share_of_bound <= 1) {
    if (const auto error = find_shared_error(comparison.job.c, tensor, rows, comparison.splits))
      add_shared_error(check, *error, rows);
  }
  return check;
}

Check compare_tensor(const Comparison& comparison, const Reports& reports) {
  const TensorId tensor = reports.front()->tensor;
  int64_t rows = 0;
  int64_t bad_rows = 0;
  Worst first_bad;
  for (int rank = static_cast<int>(reports.size()) - 1; rank >= 0; --rank) {
    rows += reports[rank]->rows;
    bad_rows += reports[rank]->bad_rows;
    if (reports[rank]->bad_rows == 0) continue;
    first_bad = reports[rank]->first_bad;
    first_bad.rank = rank;
  }
  Check check{.tensor = tensor, .pattern = comparison.pattern, .allclose = true};
  if (is_cache(tensor)) {
    check.rows = check.rows_checked = rows;  // The ranks have compared every slot themselves.
    add_bad_rows(check, "the wrong bits", bad_rows, first_bad);
  } else {
    check = compare_sampled_rows(comparison, tensor, reports);
    check.rows = rows / comparison.copies;
    add_bad_rows(check, "NaN or infinity", bad_rows, first_bad);
  }
  return check;
}

// Whether the element is infinite because even its exact value does not fit the dtype.
bool overflows(const Worst& element, DType dtype) {
  return std::isinf(element.actual) && std::isfinite(element.expected) &&
         std::isinf(round_to(dtype, static_cast<float>(element.expected)));
}

}  // namespace

void add_shared_error(Check& check, const SharedError& error, std::span<const ComparedRow> rows) {
  if (check.share_of_bound > 1) return;
  check.failure = error.words;
  const auto share_of_bound = [&](size_t i) {
    return row_error(rows[i].actual, *rows[i].expected) / rows[i].expected->bound;
  };
  const ComparedRow& worst = rows[std::ranges::max(error.rows, {}, share_of_bound)];
  check.worst = {.row = worst.id, .rank = worst.rank};
  for (int64_t d = 0; d < std::ssize(worst.actual); ++d) {
    const double exact = worst.expected->value[d];
    if (std::abs(worst.actual[d] - exact) < std::abs(check.worst.actual - check.worst.expected))
      continue;
    check.worst.index = d;
    check.worst.actual = worst.actual[d];
    check.worst.expected = exact;
  }
}

void add_broken_invariants(std::vector<Check>& checks, const std::vector<BrokenInvariant>& broken) {
  // One invariant ties dq to dk, and would blame either for the other's failure.
  const auto has_failed = [&](TensorId tensor) {
    const auto check = std::ranges::find(checks, tensor, &Check::tensor);
    return check != checks.end() && !check->passed;
  };
  for (const BrokenInvariant& one : broken) {
    if (has_failed(one.tensor) || has_failed(one.or_else)) continue;
    Check& check = *std::ranges::find(checks, one.tensor, &Check::tensor);
    check.failure = one.words;
    check.worst = one.worst;
    check.passed = false;
  }
}

void add_bad_rows(Check& check, const std::string& what, int64_t rows, const Worst& first) {
  if (rows == 0) return;
  // A bad element of a compared row says more, because the reference's value is known.
  const bool says_more = !std::isfinite(check.worst.actual) && std::isfinite(check.worst.expected);
  if (!says_more) check.worst = first;
  check.allclose = false;
  check.failure = text("{} in {}", what, counted(rows, "row"));
}

void settle(Check& check, const Job& job) {
  if (!is_cache(check.tensor) && overflows(check.worst, job.c.dtype))
    check.failure += text(", as the exact value is too large for {}", name_of(job.c.dtype));
  check.passed = job.checking.verdict == Verdict::allclose ? check.allclose : check.failure.empty();
}

std::vector<Check> compare(const Comparison& comparison,
                           const std::vector<std::vector<Observed>>& by_rank) {
  std::vector<Check> checks;
  OutputTotals totals;
  for (size_t output = 0; output < by_rank.front().size(); ++output) {
    Reports reports;
    for (const std::vector<Observed>& of_rank : by_rank) {
      reports.push_back(&of_rank[output]);
      totals[of_rank[output].tensor].push_back(of_rank[output].totals);
    }
    settle(checks.emplace_back(compare_tensor(comparison, reports)), comparison.job);
  }
  const Case& c = comparison.job.c;
  add_broken_invariants(checks,
                        broken_invariants(c, own_rounding(c), comparison.expected.totals, totals));
  return checks;
}

std::string describe_failure(const Check& check) {
  const Worst& w = check.worst;
  std::string place = text("batch row {}, token {}, head {}", w.row.batch, w.row.token, w.row.head);
  if (is_per_head(check.tensor)) {
    place = text("head {}", w.row.head);
  } else if (check.tensor != TensorId::lse) {
    place += text(", element {}", w.index);
  }
  if (w.rank >= 0) {
    place += text(", on rank {}: {:.7g}", w.rank, w.actual);
    if (!std::isnan(w.expected)) place += text(" against the reference's {:.7g}", w.expected);
  }
  return text("{} ({}): {}; worst at {}", name_of(check.tensor), name_of(check.pattern),
              check.failure, place);
}

}  // namespace ringbench
