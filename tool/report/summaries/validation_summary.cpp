// This builds what `validate` prints: a row for each case, and what a pass means. Users' functions
// get a table of features, which takes the place of those rows if there are many.
#include <algorithm>
#include <set>

#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"
#include "tool/problem/result_metrics.hpp"
#include "tool/report/functions/function_run.hpp"
#include "tool/report/numbers.hpp"
#include "tool/report/result_cells.hpp"
#include "tool/report/result_labels.hpp"
#include "tool/report/summaries/summaries.hpp"
#include "tool/report/summaries/summary_parts.hpp"

namespace ringbench {
namespace {

TableRow validation_row(const Result& result, const Result* one_rank, const CaseLabels& labels) {
  Cell rows_checked{.heading = "rows checked"};
  if (!result.checks.empty()) rows_checked = rows_checked_cell(result.checks.front());
  std::string growth;
  if (const auto factor = error_growth(result, one_rank)) growth = text("{:.3g}x", *factor);

  TableRow row = labels.cells(result.job.c);
  row.push_back(rows_checked);
  row.push_back({"row error", error_text(largest_error(result, Quantity::output))});
  row.push_back({"LSE error", error_text(largest_error(result, Quantity::lse))});
  row.push_back({"gradients", error_text(largest_error(result, Quantity::gradients))});
  row.push_back({"vs 1 rank", growth});
  row.push_back({"planted", result.job.checking.fault});
  row.push_back({"of bound", percent_text(largest_share_of_bound(result))});
  row.push_back(verdict_cell(result));
  return row;
}

void add_meaning_of_a_pass(Document& summary, const Results& results) {
  std::set<Pattern> patterns;
  std::map<DType, const Check*> first_checks;
  for (const Result* result : results) {
    for (const Check& check : result->checks) {
      patterns.insert(check.pattern);
      first_checks.try_emplace(result->job.c.dtype, &check);
    }
  }
  if (patterns.empty()) return;
  std::vector<std::string_view> pattern_names;
  pattern_names.reserve(patterns.size());
  for (const Pattern pattern : patterns) pattern_names.push_back(name_of(pattern));
  std::vector<std::string> tolerances;
  tolerances.reserve(first_checks.size());
  for (const auto& [dtype, check] : first_checks) {
    tolerances.push_back(
        text("atol {:g}, rtol {:g} in {}", check->atol, check->rtol, name_of(dtype)));
  }
  std::string words =
      text("Inputs: {}. A pass is allclose ({})", join(pattern_names), join(tolerances, "; "));
  if (results.front()->job.checking.verdict == Verdict::strict) {
    words += " with every checked row and LSE within the bound that rounding explains.";
  } else {
    words += " alone.";
  }
  add_remark(summary, words);
}

// The bound on an LSE's error is also the share by which fp32's rounding can move a softmax weight.
// A check does not record the bound, but it is at least the error divided by its share of the
// bound.
void add_warning_of_large_scores(Document& summary, const Results& results) {
  constexpr double kLargeWeightError = 0.05;
  const auto has_loose_bound = [](const Check& check) {
    return check.tensor == TensorId::lse &&
           check.max_abs_error > kLargeWeightError * check.share_of_bound;
  };
  const auto count = std::ranges::count_if(results, [&](const Result* result) {
    return result->status == Status::pass && std::ranges::any_of(result->checks, has_loose_bound);
  });
  if (count == 0) return;
  add_remark(summary,
             text("In {}, scores are so large that fp32 alone can move a weight by over {:g}%, "
                  "so a pass means little; try a smaller --scale or smaller inputs.",
                  counted(count, "case"), 100 * kLargeWeightError));
}

void add_missed_faults(Document& summary, const Results& results) {
  const auto missed = std::ranges::count_if(results, [](const Result* result) {
    return result->status == Status::pass && !has_expected_status(*result);
  });
  if (missed == 0) return;
  add_remark(summary,
             text("The planted fault ran, and went unseen in {}.", counted(missed, "case")));
}

void add_table_of_cases(Document& summary, const Report& report, const Results& ran) {
  const CaseLabels labels = labels_of(ran);
  Table table;
  for (const Result* result : ran)
    table.rows.push_back(validation_row(*result, one_rank_result(*result, report.results), labels));
  summary.add(Paragraph{.words = labels.shared()});
  summary.add(BlankLine{});
  summary.add(std::move(table));
  add_meaning_of_a_pass(summary, ran);
}

}  // namespace

Document validation_summary(const Report& report) {
  constexpr size_t kMostRowsOfFunctions = 16;
  const bool is_suite_of_functions = report.results.size() > kMostRowsOfFunctions &&
                                     std::ranges::all_of(report.results, is_in_function_run);
  const Results ran =
      results_where(report, [](const Result& r) { return r.status != Status::skipped; });
  Document summary;
  if (!ran.empty()) {
    add_machine_line(summary, report);
    if (!is_suite_of_functions) add_table_of_cases(summary, report, ran);
    add_warning_of_large_scores(summary, ran);
    add_missed_faults(summary, ran);
  }
  if (std::ranges::any_of(report.results, is_in_function_run)) {
    add_outcome_with_features(summary, report);
  } else {
    add_outcome(summary, report);
  }
  return summary;
}

}  // namespace ringbench
