#include "tool/report/summaries/self_test_summary.hpp"

#include <algorithm>

#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"
#include "tool/problem/readings.hpp"
#include "tool/report/result_labels.hpp"
#include "tool/verify/faults/self_test.hpp"

namespace ringbench {
namespace {

bool is_planted(const Result& result) { return !result.job.checking.fault.empty(); }

std::string setting_text(const Case& c) {
  return text("{}, head dim {}, {}", counted(c.ranks, "rank"), c.head_dim, name_of(c.dtype));
}

std::string case_text(const Case& c) {
  std::vector<std::string> parts = {c.algorithm, abbreviated(c.seq_len)};
  if (c.mask != Mask::none) parts.emplace_back(name_of(c.mask));
  if (c.window > 0) parts.emplace_back("window");
  if (!c.documents.empty()) parts.emplace_back("documents");
  if (c.group() > 1) parts.push_back(text("{}:{} heads", c.heads, c.kv_heads));
  if (c.sinks) parts.emplace_back("sinks");
  if (c.layer) parts.emplace_back("layer");
  if (c.backward) parts.emplace_back("backward");
  return join(parts);
}

std::string failing_patterns(const Result& result) {
  std::vector<std::string_view> names;
  for (const Check& check : result.checks) {
    const std::string_view name = name_of(check.pattern);
    if (!check.passed && std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return join(names, " ");
}

std::vector<Cell> fault_row(const Result& result) {
  const std::optional<bool> plain = plain_allclose_fails(result);
  Cell verdict = verdict_cell(result);
  if (result.status == Status::fail) verdict = {"verdict", "caught", Tone::good};
  if (result.status == Status::pass) verdict = {"verdict", "MISSED", Tone::bad};
  return {{"fault", result.job.checking.fault},
          {"case", case_text(result.job.c)},
          {"allclose", plain ? (*plain ? "caught" : "missed") : ""},
          verdict,
          {"by pattern", failing_patterns(result)}};
}

std::string wrapped_paragraph(std::string_view words) { return "\n" + wrapped(words, 0, 0) + "\n"; }

std::string method_text(const Report& report) {
  const Results ran = select(report, [](const Result& r) { return !r.checks.empty(); });
  if (ran.empty()) return "";
  const Check& out = ran.front()->checks.front();
  std::string words = text(
      "The allclose column is the usual test: output and gradients on random inputs, over the "
      "checked "
      "rows, at atol {:g} and rtol {:g} in {}.",
      out.atol, out.rtol, name_of(ran.front()->job.c.dtype));
  if (std::ranges::any_of(ran, [](const Result* r) { return r->job.checking.only_checked_rows; })) {
    words += text(
        " Above {} tokens only the checked rows attend to their keys; transfers and merges stay "
        "whole. Peaked is left out, and uniform runs on striped only.",
        abbreviated(kLongestWholeSelfTest));
  }
  return wrapped_paragraph(words);
}

// Anything that the table does not explain: a control that failed, or a case that did not run.
std::string trouble_text(const Report& report) {
  std::string lines;
  for (const Result& result : report.results) {
    if (went_as_it_should(result) || result.status == Status::pass) continue;
    lines += wrapped_paragraph(text("{} ({}): {}",
                                    is_planted(result) ? result.job.checking.fault : "Control",
                                    case_text(result.job.c), result.reason));
  }
  return lines;
}

std::string tally_text(const Report& report, const Results& planted) {
  const auto right = [](const Result* result) { return went_as_it_should(*result); };
  const auto plainly = [](const Result* r) { return plain_allclose_fails(*r).value_or(false); };
  const Results controls = select(report, std::not_fn(is_planted));
  return wrapped_paragraph(text(
      "The verdict caught {} of {}, and allclose {}. Without a fault, {} of {} passed{}.",
      std::ranges::count_if(planted, right), counted(std::ssize(planted), "fault"),
      std::ranges::count_if(planted, plainly), std::ranges::count_if(controls, right),
      counted(std::ssize(controls), "case"), report.complete ? "" : "; the run did not finish"));
}

}  // namespace

Document self_test_summary(const Report& report) {
  const Results planted = select(report, is_planted);
  if (planted.empty()) return document_of_text(outcome_text(report));
  std::string tables;
  for (size_t first = 0, last = 0; first < planted.size(); first = last) {
    const std::string setting = setting_text(planted[first]->job.c);
    std::vector<std::vector<Cell>> rows;
    while (last < planted.size() && setting_text(planted[last]->job.c) == setting)
      rows.push_back(fault_row(*planted[last++]));
    tables += text("\n{}\n\n{}", setting, table_text(rows));
  }
  return document_of_text(text("{}{}{}{}{}", machine_text(report), tables, method_text(report),
                               trouble_text(report), tally_text(report, planted)));
}

}  // namespace ringbench
