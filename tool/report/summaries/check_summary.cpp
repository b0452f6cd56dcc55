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

std::string stored_type_text(Stored type) {
  switch (type) {
    case Stored::bf16:
      return "bf16";
    case Stored::fp16:
      return "fp16";
    case Stored::fp32:
      return "fp32";
    case Stored::fp64:
      return "fp64";
    case Stored::int32:
      return "int32";
    case Stored::int64:
      return "int64";
    case Stored::other:
      return "other";
  }
  __builtin_unreachable();
}

// A tensor that was saved by each rank is described by rank 0's piece.
TableRow tensor_source_row(const TensorSet& tensors, TensorId tensor) {
  const std::string name(name_of(tensor));
  const auto& parts = tensors.parts(tensor);
  const auto& first = parts.front();
  std::string shape = text("[{}]", join(first.stored->shape));
  if (parts.size() > 1) shape += " on rank 0";
  std::string source = tensors.source(tensor);
  if (first.spelling != name) source = text("{} in {}", quote(first.spelling), source);
  return {{"tensor", name},
          {"dtype", stored_type_text(first.stored->type)},
          {"shape", shape},
          {"from", source}};
}

void add_tensor_sources(Document& summary, const CheckInput& input) {
  const TensorSet& tensors = input.file.tensors();
  std::vector<TensorId> used = input.file.used(input.c());
  used.insert(used.end(), input.outputs.begin(), input.outputs.end());
  Table table;
  for (const TensorId tensor : used) {
    // Keys and values may have come from a paged cache, which has its own row.
    if (tensors.has(tensor)) table.rows.push_back(tensor_source_row(tensors, tensor));
  }
  summary.add(std::move(table));

  std::vector<std::string> ignored = tensors.others(used);
  for (std::string& name : ignored) name = quote(name);
  if (!ignored.empty()) summary.add(list_of({"Ignored: " + join(ignored)}));
}

Cell check_verdict_cell(const Check& check) {
  if (check.passed) return {"verdict", "pass", Tone::good};
  return {"verdict", "FAIL", Tone::bad};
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
          {"misrounded", precise_percent_text(check.misrounded_share)},
          {"atol", text("{:g}", check.atol)},
          {"rtol", text("{:g}", check.rtol)},
          {"allclose", check.allclose ? "yes" : "no"},
          check_verdict_cell(check)};
}

std::string checked_case_text(const Case& c) {
  std::string words = text("{}, {}", counted(c.seq_len, "token"), CaseLabels({&c}).shared());
  if (c.ranks > 1) words += text(", {}, {}", counted(c.ranks, "rank"), c.algorithm);
  return words;
}

}  // namespace

Document check_summary(const CheckInput& input, const Result& result) {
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
  summary.add(Paragraph{.words = checked_case_text(input.c())});
  summary.add(BlankLine{});
  add_tensor_sources(summary, input);
  summary.add(BlankLine{});
  summary.add(std::move(verdicts));
  add_headed_list(summary, failures_heading, failures);
  add_headed_list(summary, "Diagnosis", *result.diagnosis);
  summary.add(BlankLine{});
  summary.add(Paragraph{.words = text("{} passed, {} failed.", counted(passed, "tensor"), failed)});
  return summary;
}

}  // namespace ringbench
