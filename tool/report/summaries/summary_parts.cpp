#include "tool/report/summaries/summary_parts.hpp"

#include <algorithm>
#include <set>

#include "tool/base/lists.hpp"
#include "tool/base/text.hpp"
#include "tool/report/functions/failure_callouts.hpp"
#include "tool/report/functions/feature_table.hpp"
#include "tool/report/numbers.hpp"
#include "tool/report/result_labels.hpp"
#include "tool/verify/verdict.hpp"

namespace ringbench {
namespace {

std::string cpu_line(const Report& report) {
  const Placement& placement = report.results.front().placement;
  std::vector<std::string> kernels = {placement.kernel};
  if (!function_runs(report).empty()) {
    for (const Result& result : report.results) add_once(kernels, result.placement.kernel);
  }
  std::erase(kernels, "");
  return text("CPU: {} ({}, {} a rank)", report.context.cpu, join(kernels, " and "),
              counted(placement.threads, "thread"));
}

std::string gpu_line(const Report& report) {
  const Placement& placement = report.results.front().placement;
  std::set<std::string> kernels;
  for (const Result& result : report.results) {
    if (result.status != Status::skipped) kernels.insert(kernels_of_passes(result.placement));
  }
  if (kernels.empty()) kernels.insert(placement.kernel);
  const std::vector<Gpu>& gpus = report.context.devices;
  const size_t gpus_used = placement.rehearsed ? 1 : gpus.size();
  return text("CUDA: {} x {} ({})", gpus_used, gpus.front().name, join(kernels, " and "));
}

// A note that several functions share is given once, after them all.
void add_function_lines(Document& summary, const Report& report) {
  const FunctionRuns runs = function_runs(report);
  if (runs.empty()) return;
  if (const std::string libraries = libraries_text(report.context); !libraries.empty())
    summary.add(Paragraph{.words = libraries, .wrap = Wrap::hanging});
  std::vector<std::string> notes;
  std::map<std::string, std::vector<std::string>> functions_with;
  for (const FunctionRun& run : runs) {
    std::string calling = calling_text(run);
    if (!calling.empty()) calling.insert(0, ": ");
    summary.add(Paragraph{.lead = run.name, .words = calling, .wrap = Wrap::hanging});
    for (const std::string& note : notes_of(run)) {
      add_once(notes, note);
      functions_with[note].push_back(run.name);
    }
  }
  for (const std::string& note : notes) {
    std::string lead = "Note";
    if (functions_with[note].size() < runs.size()) lead += " on " + join(functions_with[note]);
    summary.add(Paragraph{.words = text("{}: {}", lead, note), .wrap = Wrap::hanging});
  }
}

// Under --verdict allclose, a case can pass although some of its checks record a failure.
void add_failures(Document& summary, const Result& result, const CaseLabels& labels) {
  constexpr size_t kMostShown = 4;
  const bool failed = result.status == Status::fail;
  std::vector<std::string> failures;
  for (const Check& check : result.checks) {
    if (!check.failure.empty()) failures.push_back(describe_failure(check));
  }
  if (failures.empty() && failed) failures.push_back(result.reason);  // A rehearsal has no checks.
  if (failures.empty()) return;
  if (failures.size() > kMostShown) {
    const size_t others = failures.size() - kMostShown;
    failures.resize(kMostShown);
    failures.push_back(text("and {} more; --json has them all", others));
  }
  const std::string name = labels.name(result.job.c);
  summary.add(BlankLine{});
  if (failed) {
    summary.add(Paragraph{.lead = "FAIL", .lead_tone = Tone::bad, .words = " " + name});
  } else {
    summary.add(Paragraph{.words = "Only allclose passes for " + name});
  }
  summary.add(list_of(failures));
}

// Cases that are skipped for one reason share an item.
void add_skipped_cases(Document& summary, Results skipped, const CaseLabels& labels) {
  std::erase_if(skipped, [](const Result* r) { return r->status != Status::skipped; });
  if (skipped.empty()) return;
  std::map<std::string_view, size_t> unlisted;  // The number of cases, for each reason.
  for (const Result* result : skipped) ++unlisted[result->reason];
  ItemList list;
  for (const Result* result : skipped) {
    const auto reason = unlisted.find(result->reason);
    if (reason == unlisted.end()) continue;
    list.add(text("{}{}: {}", labels.name(result->job.c), and_the_others(reason->second),
                  result->reason));
    unlisted.erase(reason);
  }
  summary.add(BlankLine{});
  summary.add(Paragraph{.words = "Skipped"});
  summary.add(std::move(list));
}

Results results_of_algorithms(const Report& report) {
  return results_where(report, [](const Result& r) { return !r.job.c.has_impl(); });
}

void add_all_failures(Document& summary, const Report& report, const CaseLabels& labels) {
  for (const Result* result : results_of_algorithms(report)) add_failures(summary, *result, labels);
  for (const FunctionRun& run : function_runs(report)) {
    for (Callout& callout : callouts_by_kind(run)) {
      summary.add(BlankLine{});
      summary.add(std::move(callout));
    }
  }
}

std::string status_counts_text(const Results& results) {
  std::map<Status, int> counts;
  for (const Result* result : results) ++counts[result->status];
  std::string words = text("{} passed, {} failed", counts[Status::pass], counts[Status::fail]);
  if (counts[Status::rehearsed] > 0)
    words += text(", {} rehearsed and not validated", counts[Status::rehearsed]);
  if (counts[Status::error] > 0) words += text(", {} broke", counts[Status::error]);
  if (counts[Status::skipped] > 0) words += text(", {} skipped", counts[Status::skipped]);
  return words;
}

void add_last_line(Document& summary, const Report& report) {
  const FunctionRuns runs = function_runs(report);
  const Results algorithms = results_of_algorithms(report);
  summary.add(BlankLine{});
  if (runs.empty()) {
    const char* ending = report.complete ? "." : "; the run did not finish.";
    summary.add(Paragraph{.words = status_counts_text(algorithms) + ending});
    return;
  }
  const OutcomeCounts counts = outcome_counts(runs);
  Paragraph line{.lead = counts.headline, .lead_tone = counts.tone, .words = "."};
  if (!counts.detail.empty()) line.words = text("{}{}.", counts.separator, counts.detail);
  if (!algorithms.empty()) {
    line.lead.insert(0, "Functions: ");
    line.words += text(" Algorithms: {}.", status_counts_text(algorithms));
    if (line.lead_tone == Tone::good) line.lead_tone = Tone::plain;  // It is not the whole verdict.
  }
  summary.add(std::move(line));
}

}  // namespace

void add_remark(Document& summary, std::string words) {
  summary.add(BlankLine{});
  summary.add(Paragraph{.words = std::move(words), .wrap = Wrap::flush});
}

void add_headed_list(Document& summary, std::string heading,
                     const std::vector<std::string>& items) {
  if (items.empty()) return;
  summary.add(BlankLine{});
  summary.add(Paragraph{.lead = std::move(heading)});
  summary.add(list_of(items));
}

void add_machine_line(Document& summary, const Report& report) {
  if (report.results.front().placement.device == DeviceKind::cpu) {
    summary.add(Paragraph{.words = cpu_line(report)});
  } else {
    summary.add(Paragraph{.words = gpu_line(report)});
  }
  add_function_lines(summary, report);
}

void add_outcome(Document& summary, const Report& report) {
  const CaseLabels labels = labels_of(report);
  add_all_failures(summary, report, labels);
  add_skipped_cases(summary, results_where(report, [](const Result&) { return true; }), labels);
  add_last_line(summary, report);
}

void add_outcome_with_features(Document& summary, const Report& report) {
  const CaseLabels labels = labels_of(report);
  const FunctionRuns runs = function_runs(report);
  add_all_failures(summary, report, labels);
  add_skipped_cases(summary, results_of_algorithms(report), labels);
  for (const FunctionRun& run : runs) {
    const std::optional<Callout> hint = supports_hint(run);
    if (!hint) continue;
    summary.add(BlankLine{});
    summary.add(*hint);
  }
  summary.add(BlankLine{});
  if (std::ranges::any_of(runs, [](const FunctionRun& run) { return run.results.size() > 1; })) {
    for (DocumentBlock& block : feature_tables(runs, TableWidth::terminal))
      summary.add(std::move(block));
  }
  add_last_line(summary, report);
}

}  // namespace ringbench
