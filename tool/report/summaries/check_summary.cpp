#include "tool/report/summaries/check_summary.hpp"

#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"
#include "tool/report/case_labels.hpp"
#include "tool/verify/verdict.hpp"

namespace ringbench {
namespace {

std::vector<Cell> source_row(const TensorSet& tensors, TensorId tensor) {
  const std::string name(name_of(tensor));
  constexpr std::array kTypeNames = {"bf16", "fp16", "fp32", "fp64", "int32", "int64"};
  const std::vector<Piece>& pieces = tensors.pieces(tensor);
  const StoredTensor& stored = *pieces.front().stored;
  const std::string& spelling = pieces.front().spelling;
  return {{"tensor", name},
          {"dtype", kTypeNames.at(static_cast<size_t>(stored.type))},
          {"shape", text("[{}]{}", join(stored.shape), pieces.size() > 1 ? " on rank 0" : "")},
          {"from",
           text("{}{}", spelling == name ? "" : quote(spelling) + " in ", tensors.source(tensor))}};
}

std::string sources_text(const CheckInput& input) {
  const TensorSet& tensors = input.file.tensors();
  std::vector<TensorId> used = input.file.used(input.c());
  used.insert(used.end(), input.claimed.begin(), input.claimed.end());
  std::vector<std::vector<Cell>> rows;
  for (const TensorId tensor : used) {
    if (tensors.has(tensor)) rows.push_back(source_row(tensors, tensor));  // else paged
  }
  std::vector<std::string> ignored = tensors.others(used);
  std::ranges::transform(ignored, ignored.begin(), quote);
  return table_text(rows) +
         (ignored.empty() ? "" : "  " + wrapped("Ignored: " + join(ignored), 2, 4) + "\n");
}

std::vector<Cell> verdict_row(const Check& check) {
  const std::optional<double> misrounded = check.misrounded_share;
  return {{"tensor", std::string(name_of(check.tensor))},
          {"rows checked", text("{}/{}", grouped(check.rows_checked), grouped(check.rows))},
          {"max error", text("{:.1e}", check.max_abs_error)},
          {"row error", check.tensor == TensorId::lse ? "" : text("{:.1e}", check.max_row_error)},
          {"of bound", check.share_of_bound < 10 ? text("{:.0f}%", 100 * check.share_of_bound)
                                                 : text("{:.3g}x", check.share_of_bound)},
          {"misrounded", misrounded ? text("{:.1f}%", 100 * *misrounded) : ""},
          {"atol", text("{:g}", check.atol)},
          {"rtol", text("{:g}", check.rtol)},
          {"allclose", check.allclose ? "yes" : "no"},
          {"verdict", check.passed ? "pass" : "FAIL", check.passed ? Tone::good : Tone::bad}};
}

std::string section(std::string_view heading, const std::vector<std::string>& sentences) {
  std::string lines = sentences.empty() ? "" : text("\n{}\n", toned(heading, Tone::strong));
  for (const std::string& sentence : sentences) lines += "  " + wrapped(sentence, 2, 4) + "\n";
  return lines;
}

}  // namespace

Document check_summary(const CheckInput& input, const Result& result) {
  const Case& c = input.c();
  std::vector<std::vector<Cell>> rows;
  std::vector<std::string> failures;
  for (const Check& check : result.checks) {
    rows.push_back(verdict_row(check));
    if (!check.failure.empty()) failures.push_back(describe_failure(check));
  }
  const std::string ranks =
      c.ranks > 1 ? text(", {}, {}", counted(c.ranks, "rank"), c.algorithm) : "";
  const auto passed = std::ranges::count(result.checks, true, &Check::passed);
  return document_of_text(
      text("{}, {}{}\n\n{}\n{}{}{}\n{} passed, {} failed.\n", counted(c.seq_len, "token"),
           CaseLabels({&c}).shared(), ranks, sources_text(input), table_text(rows),
           section(result.status == Status::fail ? "Failures" : "Only allclose passes", failures),
           section("Diagnosis", *result.diagnosis), counted(passed, "tensor"),
           std::ssize(result.checks) - passed));
}

}  // namespace ringbench
