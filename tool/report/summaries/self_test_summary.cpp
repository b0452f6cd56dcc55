#include "tool/report/summaries/self_test_summary.hpp"

#include <algorithm>

#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"
#include "tool/problem/result_metrics.hpp"
#include "tool/report/result_cells.hpp"
#include "tool/report/result_labels.hpp"
#include "tool/report/summaries/summary_parts.hpp"
#include "tool/verify/faults/self_test.hpp"

namespace ringbench {
namespace {

// What the user chose, which heads a table.
std::string fault_table_heading(const Case& c) {
  return text("{}, head dim {}, {}", counted(c.ranks, "rank"), c.head_dim, name_of(c.dtype));
}

// What the self-test chose, so that the fault has something to break.
std::string fault_case_text(const Case& c) {
  std::vector<std::string> parts = {c.algorithm, abbreviated(c.seq_len)};
  if (c.mask != Mask::none) parts.emplace_back(name_of(c.mask));
  if (c.edges.has_window()) parts.emplace_back("window");
  if (c.edges.chunk > 0) parts.emplace_back("chunk");
  if (c.edges.block_causal > 0) parts.emplace_back("block-causal");
  if (!c.query_documents.empty()) {
    parts.emplace_back("prefixes");
  } else if (!c.documents.empty()) {
    parts.emplace_back("documents");
  }
  if (c.group() > 1) parts.push_back(text("{}:{} heads", c.heads, c.kv_heads));
  if (c.sinks) parts.emplace_back("sinks");
  if (c.has_fp8_kv()) parts.emplace_back("fp8");
  if (c.latent) parts.emplace_back("latent");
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

std::string allclose_outcome(const Result& result) {
  const std::optional<bool> fails = plain_allclose_fails(result);
  if (!fails) return "";
  return *fails ? "caught" : "missed";
}

// A case with a planted fault is meant to fail.
Cell fault_verdict_cell(const Result& result) {
  if (result.status == Status::fail) return {"verdict", "caught", Tone::good};
  if (result.status == Status::pass) return {"verdict", "MISSED", Tone::bad};
  return verdict_cell(result);
}

TableRow fault_row(const Result& result) {
  return {{"fault", result.job.checking.fault},
          {"case", fault_case_text(result.job.c)},
          {"allclose", allclose_outcome(result)},
          fault_verdict_cell(result),
          {"by pattern", failing_patterns(result)}};
}

// Each run of results with the same heading makes one table.
void add_fault_tables(Document& summary, const Results& planted) {
  size_t next = 0;
  while (next < planted.size()) {
    if (next > 0) summary.add(BlankLine{});
    const std::string heading = fault_table_heading(planted[next]->job.c);
    Table table;
    for (; next < planted.size() && fault_table_heading(planted[next]->job.c) == heading; ++next)
      table.rows.push_back(fault_row(*planted[next]));
    summary.add(Paragraph{.words = heading});
    summary.add(BlankLine{});
    summary.add(std::move(table));
  }
}

void add_meaning_of_allclose(Document& summary, const Report& report) {
  const Results ran = results_where(report, [](const Result& r) { return !r.checks.empty(); });
  if (ran.empty()) return;
  const Check& out = ran.front()->checks.front();
  std::string words = text(
      "The allclose column is the usual test: output and gradients on random inputs, over the "
      "checked rows, at atol {:g} and rtol {:g} in {}.",
      out.atol, out.rtol, name_of(ran.front()->job.c.dtype));
  if (std::ranges::any_of(ran, [](const Result* r) { return r->job.checking.only_checked_rows; })) {
    words += text(
        " To save time above {} tokens, attention is computed only for the checked rows, but every "
        "transfer and merge is made. The peaked pattern is then left out, and the uniform one runs "
        "only with striped.",
        abbreviated(kLongestWholeSelfTest));
  }
  add_remark(summary, words);
}

// The tables do not say why a case did not run, and they leave out the controls, which are the
// cases without a fault.
void add_unexpected_results(Document& summary, const Report& report) {
  for (const Result& result : report.results) {
    if (has_expected_status(result) || result.status == Status::pass) continue;
    std::string name = "Control";
    if (has_planted_fault(result)) name = result.job.checking.fault;
    add_remark(summary, text("{} ({}): {}", name, fault_case_text(result.job.c), result.reason));
  }
}

void add_fault_counts(Document& summary, const Report& report, const Results& planted) {
  const auto as_intended = [](const Result* r) { return has_expected_status(*r); };
  const auto fails_allclose = [](const Result* r) {
    return plain_allclose_fails(*r).value_or(false);
  };
  const Results controls = results_where(report, std::not_fn(has_planted_fault));
  std::string words = text(
      "The verdict caught {} of {}, and allclose {}.", std::ranges::count_if(planted, as_intended),
      counted(std::ssize(planted), "fault"), std::ranges::count_if(planted, fails_allclose));
  words += text(" Without a fault, {} of {} passed", std::ranges::count_if(controls, as_intended),
                counted(std::ssize(controls), "case"));
  if (!report.complete) words += "; the run did not finish";
  add_remark(summary, words + ".");
}

}  // namespace

Document self_test_summary(const Report& report) {
  const Results planted = results_where(report, has_planted_fault);
  Document summary;
  if (planted.empty()) {
    add_outcome(summary, report);
    return summary;
  }
  add_machine_line(summary, report);
  add_fault_tables(summary, planted);
  add_meaning_of_allclose(summary, report);
  add_unexpected_results(summary, report);
  add_fault_counts(summary, report, planted);
  return summary;
}

}  // namespace ringbench
