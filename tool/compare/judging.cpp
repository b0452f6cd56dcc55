#include "tool/compare/judging.hpp"

#include <set>

#include "tool/base/statistics.hpp"
#include "tool/base/text.hpp"
#include "tool/compare/conditions.hpp"
#include "tool/compare/matching.hpp"
#include "tool/compare/noise.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/problem/result_metrics.hpp"

namespace ringbench {
namespace {

bool passes(const SavedResult& saved) { return has_expected_status(*saved.result); }

bool is_timed(const SavedResult& saved) { return passes(saved) && saved.result->timing; }

double median_ms_of(const SavedResult& saved) {
  return is_timed(saved) ? median(saved.result->timing->samples_ms) : 0;
}

// A run of an earlier kind is preferred to stand for its side.
enum class RunOutcome { went_wrong, timed, untimed, skipped };

RunOutcome outcome_of(const SavedResult& saved) {
  if (saved.result->status == Status::skipped) return RunOutcome::skipped;
  if (!passes(saved)) return RunOutcome::went_wrong;
  return is_timed(saved) ? RunOutcome::timed : RunOutcome::untimed;
}

// Afterwards the first run stands for its side, and the timed runs go from fastest to slowest.
void sort_runs(Runs& runs) {
  std::ranges::stable_sort(runs, {}, [](const SavedResult& saved) {
    return std::pair(outcome_of(saved), median_ms_of(saved));
  });
}

// An old run that went wrong must not keep the times of the other old runs from being compared.
void prefer_old_times(CaseRuns& runs) {
  if (is_timed(runs.after.front())) std::ranges::stable_partition(runs.before, is_timed);
}

// The runs are sorted, and the first is timed.
TimedRuns timed_runs(const Runs& runs) {
  TimedRuns timed{.fastest = &*runs.front().result->timing};
  for (const SavedResult& saved : runs) {
    if (is_timed(saved)) timed.medians_ms.push_back(median_ms_of(saved));
  }
  return timed;
}

Change::Side side_of(const Runs& runs) {
  Change::Side side{.saved = runs.front(), .runs = std::ssize(runs)};
  if (is_timed(runs.front())) side.median_ms = median(timed_runs(runs).medians_ms);
  return side;
}

TimingPair timing_pair(const CaseRuns& runs) {
  const Result& before = *runs.before.front().result;
  const Result& after = *runs.after.front().result;
  const Placement& place = after.placement;
  const bool same_machine =
      machine_name(runs.before.front().context()) == machine_name(runs.after.front().context());
  const bool same_kernel = kernel_name(before.placement) == kernel_name(place);
  const Case& c = after.job.c;
  const bool may_lack_peak =
      place.device == DeviceKind::cpu && (decodes(c) || c.has_impl() || place.oversubscribed);
  const bool has_peaks = before.timing->share_of_limit && after.timing->share_of_limit;
  return {.before = timed_runs(runs.before),
          .after = timed_runs(runs.after),
          .peaks_are_comparable = same_machine && same_kernel,
          .lacks_peak = may_lack_peak && !has_peaks,
          .uses_several_cores = place.threads > 1 || (c.world_size() > 1 && !place.rehearsed)};
}

void mark_inconclusive(Changes& changes, Change& change, Doubt doubt,
                       std::optional<double> ratio = {}) {
  change.inconclusive = true;
  changes.inconclusive.push_back({.doubt = doubt, .saved = change.after.saved, .ratio = ratio});
}

// Says how the verdict changed. The times are judged later, with those of all the other cases.
Change judge_verdict(Changes& changes, const CaseRuns& runs) {
  Change change{.before = side_of(runs.before), .after = side_of(runs.after)};
  const bool passed_before = passes(change.before.saved);
  const bool passes_now = passes(change.after.saved);
  if (passed_before && passes_now) {
    change.kind = ChangeKind::still_passing;
  } else if (passed_before) {
    change.kind = ChangeKind::stopped_passing;
    change.regression = true;
  } else if (passes_now) {
    change.kind = ChangeKind::started_passing;
  } else {
    change.kind = ChangeKind::not_passing;
    if (std::ranges::any_of(runs.before, passes))
      mark_inconclusive(changes, change, Doubt::failed_in_some_old_runs);
  }
  if (passes_now && !change.after.median_ms && std::ranges::any_of(runs.before, is_timed))
    mark_inconclusive(changes, change, Doubt::no_longer_timed);
  return change;
}

void judge_time(Changes& changes, Change& change, const TimeChange& time) {
  const auto& [typical, fastest] = time;
  change.ratio = typical.ratio;
  change.margin = typical.margin;
  if (!typical.exceeds_noise()) {
    change.kind = ChangeKind::too_close_to_call;
  } else {
    change.kind = typical.ratio > 1 ? ChangeKind::slower : ChangeKind::faster;
  }

  const double tolerated = 1 + changes.threshold;
  if (typical.ratio > tolerated && typical.exceeds_noise()) {
    change.regression = true;
  } else if (typical.ratio > tolerated) {
    mark_inconclusive(changes, change, Doubt::slower_within_noise, typical.ratio);
  } else if (fastest.ratio > tolerated && fastest.exceeds_noise()) {
    mark_inconclusive(changes, change, Doubt::fastest_run_slower, fastest.ratio);
  }
}

void judge_matched_cases(Changes& changes, const std::vector<CaseRuns>& cases) {
  std::vector<TimingPair> pairs;
  std::vector<size_t> change_of_pair;  // It gives each pair's index in changes.matched.
  for (const CaseRuns& runs : cases) {
    const Change change = judge_verdict(changes, runs);
    if (change.before.median_ms && change.after.median_ms) {
      pairs.push_back(timing_pair(runs));
      change_of_pair.push_back(changes.matched.size());
    }
    changes.matched.push_back(change);
  }
  const std::vector<TimeChange> times = time_changes(pairs);
  for (size_t i = 0; i < pairs.size(); ++i)
    judge_time(changes, changes.matched[change_of_pair[i]], times[i]);
}

// If no case passes on either side, then nothing could have regressed, and nothing has been shown.
void doubt_if_nothing_passes(Changes& changes) {
  const auto never_passes = [](const Change& change) {
    return change.kind == ChangeKind::not_passing && !change.inconclusive;
  };
  if (!std::ranges::all_of(changes.matched, never_passes)) return;
  for (Change& change : changes.matched) mark_inconclusive(changes, change, Doubt::nothing_passes);
}

bool has_function(const ResultFile& file) {
  return std::ranges::any_of(file.report.results,
                             [](const Result& result) { return result.job.c.has_impl(); });
}

// Whether one of the unmatched cases is of a function that has no matched case on that side.
bool has_unmatched_function(const std::vector<SavedResult>& unmatched, const Changes& changes,
                            Change::Side Change::* side) {
  std::set<std::string_view> matched;
  for (const Change& change : changes.matched) matched.insert((change.*side).saved.c().impl);
  return std::ranges::any_of(unmatched, [&](const SavedResult& saved) {
    return saved.c().has_impl() && !matched.contains(saved.c().impl);
  });
}

// The algorithms and libraries beside a function must not answer for it, as they would if its file
// had been moved or renamed.
void doubt_if_function_is_passed_over(Changes& changes) {
  bool any_passes = false, function_passes = false;
  for (const Change& change : changes.matched) {
    if (change.kind == ChangeKind::not_passing) continue;
    any_passes = true;
    function_passes |= change.after.saved.c().has_impl();
  }
  const bool seems_renamed = has_unmatched_function(changes.only_old, changes, &Change::before) &&
                             has_unmatched_function(changes.only_new, changes, &Change::after);
  if (any_passes && (!function_passes || seems_renamed))
    changes.inconclusive.push_back({Doubt::function_not_compared});
}

bool finished(const ResultFile& file) { return file.report.complete; }

void warn_of_partial_files(Changes& changes, const std::vector<ResultFile>& files) {
  for (const ResultFile& file : files) {
    if (!finished(file))
      changes.warnings.push_back(text("{} is partial: its run did not finish", quote(file.name)));
  }
}

}  // namespace

Changes changes_between(const std::vector<ResultFile>& before, const std::vector<ResultFile>& after,
                        double threshold) {
  const bool old_is_complete = std::ranges::all_of(before, finished);
  const bool new_is_complete = std::ranges::all_of(after, finished);
  Changes changes{.threshold = threshold, .complete = old_is_complete && new_is_complete};

  // A side whose runs all finished lacks a case on purpose. Any other may not have reached it.
  std::vector<CaseRuns> matched;
  for (CaseRuns& runs : runs_by_case(before, after)) {
    sort_runs(runs.before);
    sort_runs(runs.after);
    if (runs.before.empty()) {
      changes.only_new.push_back(runs.after.front());
      if (!old_is_complete)
        changes.inconclusive.push_back({Doubt::missing_from_old, runs.after.front()});
    } else if (runs.after.empty()) {
      changes.only_old.push_back(runs.before.front());
      if (!new_is_complete && std::ranges::any_of(runs.before, passes))
        changes.inconclusive.push_back({Doubt::missing_from_new, runs.before.front()});
    } else {
      prefer_old_times(runs);
      matched.push_back(std::move(runs));
    }
  }
  // Two runs that were stopped at the same case lack nothing that the other has.
  if (changes.inconclusive.empty() && !matched.empty() && std::ranges::none_of(before, finished) &&
      std::ranges::none_of(after, finished)) {
    changes.inconclusive.push_back({Doubt::no_run_finished});
  }
  judge_matched_cases(changes, matched);
  doubt_if_nothing_passes(changes);
  if (std::ranges::any_of(before, has_function) && std::ranges::any_of(after, has_function))
    doubt_if_function_is_passed_over(changes);

  changes.warnings = warnings_of_conditions(changes.matched);
  warn_of_partial_files(changes, before);
  warn_of_partial_files(changes, after);
  return changes;
}

}  // namespace ringbench
