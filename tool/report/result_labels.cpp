#include "tool/report/result_labels.hpp"

#include <set>

#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"
#include "tool/problem/result_file.hpp"
#include "tool/verify/verdict.hpp"

namespace ringbench {
namespace {

std::string bullet(std::string_view words) { return "  " + wrapped(words, 2, 4) + "\n"; }

std::string failure_text(const Result& result, const CaseLabels& labels) {
  constexpr int kMostShown = 4;
  std::string lines;
  int shown = 0;
  for (const Check& check : result.checks) {
    if (!check.failure.empty() && shown++ < kMostShown) lines += bullet(describe_failure(check));
  }
  const bool failed = result.status == Status::fail;
  if (shown == 0 && !failed) return "";
  if (shown == 0) lines = bullet(result.reason);  // a rehearsal has no checks of its own
  if (shown > kMostShown)
    lines += bullet(text("and {} more; --json has them all", shown - kMostShown));
  return text("\n{} {}\n{}", failed ? toned("FAIL", Tone::bad) : "Only allclose passes for",
              labels.name(result.job.c), lines);
}

// Cases that are skipped for one reason share a line.
std::string skipped_text(const Report& report, const CaseLabels& labels) {
  std::vector<std::pair<const Result*, int>> reasons;
  for (const Result& result : report.results) {
    if (result.status != Status::skipped) continue;
    const auto same = std::ranges::find_if(
        reasons, [&](const auto& seen) { return seen.first->reason == result.reason; });
    same == reasons.end() ? void(reasons.emplace_back(&result, 0)) : void(++same->second);
  }
  std::string lines = reasons.empty() ? "" : "\nSkipped\n";
  for (const auto& [first, others] : reasons) {
    lines += bullet(text("{}{}: {}", labels.name(first->job.c),
                         others > 0 ? text(" and {} more", others) : "", first->reason));
  }
  return lines;
}

}  // namespace

Results select(const Report& report, const std::function<bool(const Result&)>& wanted) {
  Results results;
  for (const Result& result : report.results) {
    if (wanted(result)) results.push_back(&result);
  }
  return results;
}

CaseLabels labels_of(const Results& results) {
  std::vector<const Case*> cases;
  for (const Result* result : results) cases.push_back(&result->job.c);
  return CaseLabels(cases);
}

CaseLabels labels_of(const Report& report) {
  return labels_of(select(report, [](const Result&) { return true; }));
}

std::string machine_text(const Report& report) {
  const Placement& place = report.results.front().placement;
  if (place.device == DeviceKind::cpu) {
    return text("CPU: {} ({}, {} a rank)", report.context.cpu, place.kernel,
                counted(place.threads, "thread"));
  }
  std::set<std::string> kernels;
  for (const Result& result : report.results) {
    if (result.status != Status::skipped) kernels.insert(kernels_of_passes(result.placement));
  }
  if (kernels.empty()) kernels.insert(place.kernel);
  return text("CUDA: {} x {} ({})", place.rehearsed ? 1 : report.context.devices.size(),
              report.context.devices.front().name, join(kernels, " and "));
}

Cell verdict_cell(const Result& result) {
  if (result.status == Status::pass) return {"verdict", "pass", Tone::good};
  if (result.status == Status::skipped) return {"verdict", "skipped", Tone::faint};
  if (result.status == Status::rehearsed) return {"verdict", "rehearsed", Tone::plain};
  return {"verdict", result.status == Status::fail ? "FAIL" : "ERROR", Tone::bad};
}

std::string outcome_text(const Report& report) {
  const CaseLabels labels = labels_of(report);
  std::string lines;
  std::map<Status, int> counts;
  for (const Result& result : report.results) {
    lines += failure_text(result, labels);
    ++counts[result.status];
  }
  lines += skipped_text(report, labels);
  lines += text("\n{} passed, {} failed", counts[Status::pass], counts[Status::fail]);
  if (counts[Status::rehearsed] > 0)
    lines += text(", {} rehearsed and not validated", counts[Status::rehearsed]);
  if (counts[Status::error] > 0) lines += text(", {} broke", counts[Status::error]);
  if (counts[Status::skipped] > 0) lines += text(", {} skipped", counts[Status::skipped]);
  return lines + (report.complete ? ".\n" : "; the run did not finish.\n");
}

}  // namespace ringbench
