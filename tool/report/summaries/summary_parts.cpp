#include "tool/report/summaries/summary_parts.hpp"

#include <algorithm>
#include <set>

#include "tool/base/text.hpp"
#include "tool/report/numbers.hpp"
#include "tool/report/result_labels.hpp"
#include "tool/verify/verdict.hpp"

namespace ringbench {
namespace {

std::string cpu_line(const Report& report) {
  const Placement& placement = report.results.front().placement;
  return text("CPU: {} ({}, {} a rank)", report.context.cpu, placement.kernel,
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
void add_skipped_cases(Document& summary, const Report& report, const CaseLabels& labels) {
  const Results skipped =
      results_where(report, [](const Result& r) { return r.status == Status::skipped; });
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

std::string status_counts_text(const Report& report) {
  std::map<Status, int> counts;
  for (const Result& result : report.results) ++counts[result.status];
  std::string words = text("{} passed, {} failed", counts[Status::pass], counts[Status::fail]);
  if (counts[Status::rehearsed] > 0)
    words += text(", {} rehearsed and not validated", counts[Status::rehearsed]);
  if (counts[Status::error] > 0) words += text(", {} broke", counts[Status::error]);
  if (counts[Status::skipped] > 0) words += text(", {} skipped", counts[Status::skipped]);
  if (!report.complete) words += "; the run did not finish";
  return words + ".";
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
}

void add_outcome(Document& summary, const Report& report) {
  const CaseLabels labels = labels_of(report);
  for (const Result& result : report.results) add_failures(summary, result, labels);
  add_skipped_cases(summary, report, labels);
  summary.add(BlankLine{});
  summary.add(Paragraph{.words = status_counts_text(report)});
}

}  // namespace ringbench
