#include "tool/report/result_cells.hpp"

#include <algorithm>

#include "tool/base/text.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/problem/names.hpp"
#include "tool/problem/result_metrics.hpp"
#include "tool/report/numbers.hpp"
#include "tool/report/result_labels.hpp"

namespace ringbench {
namespace {

// The check's error, if its tensor is part of the quantity.
std::optional<double> error_in(const Check& check, Quantity quantity) {
  if (quantity == Quantity::output && check.tensor == TensorId::out) return check.max_row_error;
  if (quantity == Quantity::gradients && is_gradient(check.tensor)) return check.max_row_error;
  if (quantity == Quantity::lse && check.tensor == TensorId::lse) return check.max_abs_error;
  return {};
}

// The interquartile range, as a share of the median.
std::string spread_text(const Timing& timing) {
  if (timing.samples_ms.size() <= 1) return "1 run";
  return text("{:.1f}%", 100 * timing.iqr_ms / timing.median_ms);
}

std::string link_to_hide_text(const Rehearsal& rehearsal) {
  const bool any_exposed = rehearsal.exposed_bytes > 0;
  std::string rate;
  if (rehearsal.link_gb_per_s) rate = rate_text(*rehearsal.link_gb_per_s) + " GB/s";
  if (!any_exposed) return rate;
  if (rate.empty()) return "none";
  return text("none ({} for the rest)", rate);
}

Cell status_cell(Status status) {
  switch (status) {
    case Status::pass:
      return {"verdict", "pass", Tone::good};
    case Status::fail:
      return {"verdict", "FAIL", Tone::bad};
    case Status::error:
      return {"verdict", "ERROR", Tone::bad};
    case Status::skipped:
      return {"verdict", "skipped", Tone::faint};
    case Status::rehearsed:
      return {"verdict", "rehearsed", Tone::plain};
  }
  __builtin_unreachable();
}

}  // namespace

std::optional<double> largest_error(const Result& result, Quantity quantity) {
  std::optional<double> largest;
  for (const Check& check : result.checks) {
    if (const auto error = error_in(check, quantity))
      largest = std::max(largest.value_or(0), *error);
  }
  return largest;
}

std::vector<std::string_view> allowed_names(const Result& result) {
  const std::vector<Allowance>& allowed = result.job.checking.allowed;
  std::vector<std::string_view> names(allowed.size());
  std::ranges::transform(allowed, names.begin(), [](Allowance one) { return name_of(one); });
  return names;
}

std::optional<double> largest_share_of_bound(const Result& result) {
  if (result.checks.empty()) return {};
  return std::ranges::max(result.checks, {}, &Check::share_of_bound).share_of_bound;
}

Cell verdict_cell(const Result& result) {
  Cell cell = status_cell(result.status);
  if (result.impl) cell.value = name_of(outcome_of(result));
  return cell;
}

Cell rows_checked_cell(const Check& check) {
  return {"rows checked", text("{}/{}", grouped(check.rows_checked), grouped(check.rows))};
}

TableRow time_cells(const Timing& timing) {
  return {{"time", time_text(timing.median_ms)}, {"spread", spread_text(timing)}};
}

std::vector<std::string_view> timing_caveats(const Result& result) {
  std::vector<std::string_view> caveats;
  if (result.placement.oversubscribed) caveats.emplace_back("shared");
  if (result.timing->throttled_samples > 0) caveats.emplace_back("throttled");
  if (exceeds_ceiling(result)) caveats.emplace_back("above ceiling");
  if (exceeds_peak(*result.timing)) caveats.emplace_back("above peak");
  return caveats;
}

std::optional<double> unless_one_rank(const Case& c, std::optional<double> figure) {
  if (c.ranks == 1) return {};
  return figure;
}

TableRow rehearsal_cells(const Result& result) {
  const Case& c = result.job.c;
  const Timing timing = result.timing.value_or(Timing{});
  const Rehearsal rehearsal = timing.rehearsal.value_or(Rehearsal{});
  std::string tflops, gb_per_s;
  if (decodes(c)) {
    gb_per_s = rate_text(timing.kv_gb_per_s / c.ranks);
  } else {
    tflops = rate_text(timing.tflops / c.ranks);
  }
  TableRow row = time_cells(timing);
  row.push_back({"TFLOP/s a rank", tflops});
  row.push_back({"GB/s a rank", gb_per_s});
  row.push_back({"efficiency", saved_share_text(unless_one_rank(c, timing.efficiency))});
  row.push_back({"imbalance", ratio_text(unless_one_rank(c, rehearsal.imbalance))});
  row.push_back({"link to hide", link_to_hide_text(rehearsal)});
  row.push_back({"exposed", nonzero_bytes_text(rehearsal.exposed_bytes)});
  if (!result.timing) clear_values(row);
  return row;
}

std::string rehearsal_explanation() {
  return "Transfers are left out: one device ran each rank's steps in turn, so a case of several "
         "ranks is not validated. The time is the sum over the steps of the slowest rank's "
         "compute, and the imbalance is the busiest rank's compute over the mean rank's. The link "
         "to hide is the speed, for each rank and direction, that would hide the transfers behind "
         "the compute. No speed would hide exposed bytes, because no work runs beside them.";
}

RecommendationRows recommendation_rows(const std::vector<const Recommendation*>& recommendations) {
  std::vector<const Case*> fastest;
  for (const Recommendation* recommendation : recommendations) {
    if (recommendation->best) fastest.push_back(&recommendation->best->job.c);
  }
  const CaseLabels labels(fastest);
  // A recommendation without a fastest case needs the same columns as the others.
  TableRow empty_row(1, Cell{.heading = "tokens"});
  if (!fastest.empty()) empty_row = labels.problem_cells(*fastest.front());
  clear_values(empty_row);

  RecommendationRows table{.shared = labels.shared()};
  for (const Recommendation* recommendation : recommendations) {
    TableRow& row = table.rows.emplace_back(empty_row);
    if (recommendation->best) row = labels.problem_cells(recommendation->best->job.c);
    row.front().value = abbreviated(recommendation->max_length);
  }
  return table;
}

}  // namespace ringbench
