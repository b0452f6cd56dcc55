#include "tool/report/summaries/check_summary.hpp"

#include <algorithm>

#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"
#include "tool/report/numbers.hpp"
#include "tool/report/result_cells.hpp"
#include "tool/report/summaries/summary_parts.hpp"
#include "tool/verify/verdict.hpp"

namespace ringbench {
namespace {

void add_readings(Document& summary, const std::vector<Reading>& readings) {
  ItemList list;
  for (const Reading& reading : readings) list.add(text("{}: {}", reading.topic, reading.words));
  summary.add(Paragraph{.lead = "Read as"});
  summary.add(std::move(list));
}

// A tensor that was saved by each rank is described by rank 0's piece.
TableRow tensor_source_row(const TensorSet& tensors, TensorId tensor) {
  const std::string name(name_of(tensor));
  const auto& parts = tensors.parts(tensor);
  const auto& first = parts.front();
  std::string shape = first.shape_text();
  if (parts.size() > 1) shape += " on rank 0";
  std::string source = tensors.source(tensor);
  if (first.spelling != name) source = text("{} in {}", quote(first.spelling), source);
  return {{"tensor", name},
          {"dtype", std::string(traits_of(first.stored->type).name)},
          {"shape", shape},
          {"from", source}};
}

void add_tensor_sources(Document& summary, const TensorSet& tensors,
                        const std::vector<TensorId>& used, std::vector<std::string> ignored) {
  Table table;
  for (const TensorId tensor : used) {
    // Keys and values may have come from a paged cache, which has its own row.
    if (tensors.has(tensor)) table.rows.push_back(tensor_source_row(tensors, tensor));
  }
  summary.add(std::move(table));

  for (std::string& name : ignored) name = quote(name);
  if (!ignored.empty()) summary.add(list_of({"Ignored: " + join(ignored)}));
}

Cell check_verdict_cell(const Check& check) {
  if (check.passed) return {"verdict", "pass", Tone::good};
  return {"verdict", "FAIL", Tone::bad};
}

std::string roundings_text(std::optional<double> roundings) {
  constexpr double kMostWrittenOut = 1e4;
  if (roundings && *roundings < kMostWrittenOut) return text("{:.1f}", *roundings);
  return error_text(roundings);
}

TableRow check_row(const Check& check) {
  constexpr double kLeastFactor = 10;
  std::optional<double> row_error;  // An LSE is one number, and is judged by its absolute error.
  if (check.tensor != TensorId::lse) row_error = check.max_row_error;
  return {{"tensor", std::string(name_of(check.tensor))},
          rows_checked_cell(check),
          {"max error", error_text(check.max_abs_error)},
          {"row error", error_text(row_error)},
          {"of bound", percent_or_factor_text(check.share_of_bound, kLeastFactor)},
          {"rms roundings", roundings_text(check.rms_roundings)},
          {"misrounded", precise_percent_text(check.misrounded_share)},
          {"atol", text("{:g}", check.atol)},
          {"rtol", text("{:g}", check.rtol)},
          {"allclose", check.allclose ? "yes" : "no"},
          check_verdict_cell(check)};
}

}  // namespace

Document check_summary(const TensorSet& tensors, const std::vector<TensorId>& used,
                       const Result& result) {
  Table verdicts;
  std::vector<std::string> failures;
  for (const Check& check : result.checks) {
    verdicts.rows.push_back(check_row(check));
    if (!check.failure.empty()) failures.push_back(describe_failure(check));
  }
  // Under --verdict allclose, the case can pass although some of its checks record a failure.
  const char* failures_heading =
      result.status == Status::fail ? "Failures" : "Only allclose passes";
  const auto passed = std::ranges::count(result.checks, true, &Check::passed);
  const auto failed = std::ssize(result.checks) - passed;

  Document summary;
  add_readings(summary, result.findings->read_as);
  summary.add(BlankLine{});
  add_tensor_sources(summary, tensors, used, result.findings->ignored);
  summary.add(BlankLine{});
  summary.add(std::move(verdicts));
  add_headed_list(summary, failures_heading, failures);
  add_headed_list(summary, "Notes", result.findings->notes);
  add_headed_list(summary, "Diagnosis", result.findings->diagnosis);
  summary.add(BlankLine{});
  summary.add(Paragraph{.words = text("{} passed, {} failed.", counted(passed, "tensor"), failed)});
  return summary;
}

}  // namespace ringbench
