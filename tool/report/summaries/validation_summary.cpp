#include <set>

#include "tool/problem/names.hpp"
#include "tool/problem/readings.hpp"
#include "tool/report/result_labels.hpp"
#include "tool/report/summaries/summaries.hpp"

namespace ringbench {
namespace {

// The largest of a figure over the checks of some tensors, or nothing if there are none.
std::optional<double> largest(const Result& result, double Check::* figure,
                              bool (*wanted)(TensorId)) {
  std::optional<double> most;
  for (const Check& check : result.checks) {
    if (wanted(check.tensor)) most = std::max(most.value_or(0), check.*figure);
  }
  return most;
}

bool is_out(TensorId tensor) { return tensor == TensorId::out; }
bool is_lse(TensorId tensor) { return tensor == TensorId::lse; }
bool is_output(TensorId tensor) { return traits_of(tensor).role == TensorRole::output; }

std::string scientific(std::optional<double> error) { return error ? text("{:.1e}", *error) : ""; }

std::string rows_text(const Result& result) {
  if (result.checks.empty()) return "";
  const Check& out = result.checks.front();
  return text("{}/{}", grouped(out.rows_checked), grouped(out.rows));
}

std::vector<Cell> row_of(const Result& result, const Result* one_rank, const CaseLabels& labels) {
  const auto growth = error_growth(result, one_rank);
  const auto share = largest(result, &Check::share_of_bound, is_output);
  std::vector<Cell> cells = labels.cells(result.job.c);
  cells.insert(cells.end(),
               {{"rows checked", rows_text(result)},
                {"row error", scientific(largest(result, &Check::max_row_error, is_out))},
                {"LSE error", scientific(largest(result, &Check::max_abs_error, is_lse))},
                {"gradients", scientific(largest(result, &Check::max_row_error, is_gradient))},
                {"vs 1 rank", growth ? text("{:.3g}x", *growth) : ""},
                {"planted", result.job.checking.fault},
                {"of bound", share ? text("{:.0f}%", 100 * *share) : ""},
                verdict_cell(result)});
  return cells;
}

std::string method_text(const Results& results) {
  std::set<Pattern> patterns;
  std::map<DType, std::pair<double, double>> tolerances;
  for (const Result* result : results) {
    for (const Check& check : result->checks) patterns.insert(check.pattern);
    if (result->checks.empty()) continue;
    tolerances.try_emplace(result->job.c.dtype, result->checks.front().atol,
                           result->checks.front().rtol);
  }
  if (patterns.empty()) return "";
  std::vector<std::string> names;
  std::vector<std::string> limits;
  names.reserve(patterns.size());
  limits.reserve(tolerances.size());
  for (const Pattern pattern : patterns) names.emplace_back(name_of(pattern));
  for (const auto& [dtype, pair] : tolerances) {
    limits.push_back(text("atol {:g}, rtol {:g} in {}", pair.first, pair.second, name_of(dtype)));
  }
  const bool strict = results.front()->job.checking.verdict == Verdict::strict;
  return "\n" +
         wrapped(
             text("Inputs: {}. A pass is allclose ({}){}.", join(names), join(limits, "; "),
                  strict ? " with every checked row and LSE within the bound that rounding explains"
                         : " alone"),
             0, 0) +
         "\n";
}

// An LSE's bound is fp32's noise in a weight, and is at least its error over its share of it.
std::string noise_text(const Results& results) {
  constexpr double kTelling = 0.05;
  const auto noisy = std::ranges::count_if(results, [](const Result* result) {
    return result->status == Status::pass &&
           std::ranges::any_of(result->checks, [](const Check& check) {
             return check.tensor == TensorId::lse &&
                    check.max_abs_error > kTelling * check.share_of_bound;
           });
  });
  if (noisy == 0) return "";
  return "\n" +
         wrapped(text("In {}, scores are so large that fp32 alone can move a weight by over {:g}%, "
                      "so a pass means little; try a smaller --scale or smaller inputs.",
                      counted(noisy, "case"), 100 * kTelling),
                 0, 0) +
         "\n";
}

std::string missed_text(const Results& results) {
  const auto missed = std::ranges::count_if(results, [](const Result* result) {
    return result->status == Status::pass && !went_as_it_should(*result);
  });
  if (missed == 0) return "";
  return text("\nThe planted fault ran, and went unseen in {}.\n", counted(missed, "case"));
}

}  // namespace

Document validation_summary(const Report& report) {
  const Results ran = select(report, [](const Result& r) { return r.status != Status::skipped; });
  if (ran.empty()) return document_of_text(outcome_text(report));
  const CaseLabels labels = labels_of(ran);
  std::vector<std::vector<Cell>> rows;
  for (const Result* result : ran)
    rows.push_back(row_of(*result, on_one_rank(*result, report.results), labels));
  return document_of_text(text("{}\n{}\n\n{}{}{}{}{}", machine_text(report), labels.shared(),
                               table_text(rows), method_text(ran), noise_text(ran),
                               missed_text(ran), outcome_text(report)));
}

}  // namespace ringbench
