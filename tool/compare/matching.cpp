#include "tool/compare/matching.hpp"

#include "tool/base/statistics.hpp"
#include "tool/base/text.hpp"
#include "tool/compare/conditions.hpp"
#include "tool/compare/noise.hpp"
#include "tool/formats/results/case_key.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/problem/result_metrics.hpp"

namespace ringbench {
namespace {

using Runs = std::vector<SavedResult>;

// These are the runs of one case. One side may have none.
struct CaseRuns {
  Runs before, after;
};

// Results match if their keys are equal. A rehearsal leaves out the transfers, so it never matches
// a real run.
std::string matching_key(const Result& result) {
  Case c = result.job.c;
  c.seed = 0;
  const Checking& checking = result.job.checking;
  return text("{} {} {} {} {}", case_key(c), checking.fault, checking.input_std, checking.inputs,
              result.placement.rehearsed);
}

// A run that did not finish, such as a dry run, lists the cases that it never reached as skipped.
bool was_never_tried(const SavedResult& saved) {
  return !saved.source->report.complete && saved.result->status == Status::skipped;
}

// The cases are in the order in which they first appear.
std::vector<CaseRuns> runs_by_case(const std::vector<ResultFile>& before,
                                   const std::vector<ResultFile>& after) {
  std::vector<CaseRuns> cases;
  std::map<std::string, size_t> index_by_key;
  const auto runs_of = [&](const SavedResult& saved) -> CaseRuns& {
    const auto [entry, is_new] =
        index_by_key.try_emplace(matching_key(*saved.result), cases.size());
    if (is_new) cases.emplace_back();
    return cases[entry->second];
  };
  for (const SavedResult& saved : saved_results(before)) {
    if (!was_never_tried(saved)) runs_of(saved).before.push_back(saved);
  }
  for (const SavedResult& saved : saved_results(after)) {
    if (!was_never_tried(saved)) runs_of(saved).after.push_back(saved);
  }
  return cases;
}

std::optional<double> median_ms_of(const SavedResult& saved) {
  if (!saved.result->timing) return {};
  return median(saved.result->timing->samples_ms);
}

// A run of an earlier kind is preferred to stand for its side.
enum class RunOutcome { went_wrong, timed, untimed, skipped };

RunOutcome outcome_of(const Result& result) {
  if (result.status == Status::skipped) return RunOutcome::skipped;
  if (!has_expected_status(result)) return RunOutcome::went_wrong;
  if (result.timing) return RunOutcome::timed;
  return RunOutcome::untimed;
}

// Afterwards the first run stands for its side. Among timed runs that is the fastest, because a
// disturbance only adds time.
void sort_runs(Runs& runs) {
  std::ranges::stable_sort(runs, {}, [](const SavedResult& saved) {
    return std::pair(outcome_of(*saved.result), median_ms_of(saved).value_or(0));
  });
}

Change::Side side_of(const Runs& runs) {
  return {.saved = runs.front(), .runs = std::ssize(runs), .median_ms = median_ms_of(runs.front())};
}

// Says how the verdict changed. The times are judged later, with those of all the other cases.
Change change_in_verdict(const CaseRuns& runs) {
  Change change{.before = side_of(runs.before), .after = side_of(runs.after)};
  const bool passed = has_expected_status(*change.before.saved.result);
  const bool passes = has_expected_status(*change.after.saved.result);
  if (passed && passes) {
    change.kind = ChangeKind::still_passing;
  } else if (passed) {
    change.kind = ChangeKind::stopped_passing;
    change.regression = true;
  } else if (passes) {
    change.kind = ChangeKind::started_passing;
  } else {
    change.kind = ChangeKind::not_passing;
  }
  return change;
}

int64_t count_timed(const Runs& runs) {
  return std::ranges::count_if(
      runs, [](const SavedResult& saved) { return saved.result->timing.has_value(); });
}

// Returns the second-fastest time over the fastest, or 1 if there is only one. The runs are sorted.
double repeat_ratio(const Runs& runs) {
  if (runs.size() < 2 || !median_ms_of(runs[1])) return 1;
  return *median_ms_of(runs[1]) / *median_ms_of(runs[0]);
}

TimingPair timing_pair(const CaseRuns& runs) {
  const Result& before = *runs.before.front().result;
  const Result& after = *runs.after.front().result;
  const bool same_machine =
      machine_name(runs.before.front().context()) == machine_name(runs.after.front().context());
  const bool same_kernel = kernel_name(before.placement) == kernel_name(after.placement);
  const bool on_cpu = after.placement.device == DeviceKind::cpu;
  return {.before = &*before.timing,
          .after = &*after.timing,
          .peaks_are_comparable = same_machine && same_kernel,
          .may_lack_peak = on_cpu && (decodes(after.job.c) || after.placement.oversubscribed),
          .runs = std::min(count_timed(runs.before), count_timed(runs.after)),
          .repeat_ratio = std::max(repeat_ratio(runs.before), repeat_ratio(runs.after))};
}

void judge_time(Change& change, const Difference& difference, double threshold) {
  change.ratio = difference.ratio;
  change.margin = difference.margin;
  if (!difference.exceeds_noise()) {
    change.kind = ChangeKind::too_close_to_call;
  } else if (difference.ratio > 1) {
    change.kind = ChangeKind::slower;
    change.regression = difference.ratio > 1 + threshold;
  } else {
    change.kind = ChangeKind::faster;
  }
}

void note_partial_files(const std::vector<ResultFile>& files, Changes& changes) {
  for (const ResultFile& file : files) {
    if (file.report.complete) continue;
    changes.complete = false;
    changes.warnings.push_back(text("{} is partial: its run did not finish", quote(file.name)));
  }
}

}  // namespace

Changes changes_between(const std::vector<ResultFile>& before, const std::vector<ResultFile>& after,
                        double threshold) {
  Changes changes{.threshold = threshold};
  std::vector<TimingPair> pairs;
  std::vector<size_t> change_of_pair;  // It gives each pair's index in changes.matched.
  for (CaseRuns& runs : runs_by_case(before, after)) {
    sort_runs(runs.before);
    sort_runs(runs.after);
    if (runs.before.empty()) {
      changes.only_new.push_back(runs.after.front());
      continue;
    }
    if (runs.after.empty()) {
      changes.only_old.push_back(runs.before.front());
      continue;
    }
    const Change change = change_in_verdict(runs);
    if (change.kind == ChangeKind::still_passing && change.before.median_ms &&
        change.after.median_ms) {
      pairs.push_back(timing_pair(runs));
      change_of_pair.push_back(changes.matched.size());
    }
    changes.matched.push_back(change);
  }

  const std::vector<Difference> found = differences(pairs);
  for (size_t i = 0; i < pairs.size(); ++i)
    judge_time(changes.matched[change_of_pair[i]], found[i], threshold);

  changes.warnings = warnings_of_conditions(changes.matched);
  note_partial_files(before, changes);
  note_partial_files(after, changes);
  return changes;
}

}  // namespace ringbench
