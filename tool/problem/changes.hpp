// These types hold what `compare` found between old results and new ones.
#pragma once

#include <algorithm>

#include "tool/problem/result_file.hpp"

namespace ringbench {

enum class ChangeKind {
  faster,
  slower,
  too_close_to_call,
  still_passing,  // It passes on both sides, but one or both have no time.
  started_passing,
  stopped_passing,
  not_passing,  // It passes on neither side.
};

constexpr std::string_view name_of(ChangeKind kind) {
  switch (kind) {
    case ChangeKind::faster:
      return "faster";
    case ChangeKind::slower:
      return "slower";
    case ChangeKind::too_close_to_call:
      return "too close to call";
    case ChangeKind::still_passing:
      return "still passing";
    case ChangeKind::started_passing:
      return "started passing";
    case ChangeKind::stopped_passing:
      return "stopped passing";
    case ChangeKind::not_passing:
      return "still not passing";
  }
  __builtin_unreachable();
}

// Why a regression is neither proven nor ruled out.
enum class Doubt {
  slower_within_noise,  // It is past the threshold, but noise could explain that.
  fastest_run_slower,   // The sides' fastest runs show a regression, but their typical runs do not.
  no_longer_timed,
  failed_in_some_old_runs,  // It does not pass now, and it did not always pass before.
  missing_from_new,         // It passed, and a new run did not finish.
  missing_from_old,         // It is only in the new results, and an old run did not finish.
  nothing_passes,           // No case in common passes on either side.
  no_run_finished,          // There may be cases that neither side reached.
  function_not_compared,    // Both sides ran users' functions, but something else answers for one.
};

constexpr std::string_view name_of(Doubt doubt) {
  switch (doubt) {
    case Doubt::slower_within_noise:
      return "slower within the noise";
    case Doubt::fastest_run_slower:
      return "slower only in the fastest run";
    case Doubt::no_longer_timed:
      return "no longer timed";
    case Doubt::failed_in_some_old_runs:
      return "failed in some old runs too";
    case Doubt::missing_from_new:
      return "missing from an incomplete new run";
    case Doubt::missing_from_old:
      return "missing from an incomplete old run";
    case Doubt::nothing_passes:
      return "passes on neither side";
    case Doubt::no_run_finished:
      return "no run finished";
    case Doubt::function_not_compared:
      return "a function was not compared";
  }
  __builtin_unreachable();
}

struct Inconclusive {
  Doubt doubt = Doubt::slower_within_noise;
  std::optional<SavedResult> saved;  // It is unset if the doubt is about no single case.
  std::optional<double> ratio;       // The slowdown that is in doubt, if there is one.
};

// A case that both sides have.
struct Change {
  // A side may have run the case several times.
  struct Side {
    SavedResult saved;  // It is a run that went wrong if there is one, and otherwise the fastest.
    int64_t runs = 0;
    std::optional<double> median_ms;  // It is the median of the runs' medians.
  };

  Side before, after;
  ChangeKind kind = ChangeKind::not_passing;
  std::optional<double> ratio;   // The new median divided by the old.
  std::optional<double> margin;  // The factor, either way, that noise could explain.
  bool regression = false;       // It stopped passing, or is slower by more than the threshold.
  bool inconclusive = false;     // It is listed in Changes::inconclusive.
};

// This is the kind's name, except that a rehearsal is never said to pass.
inline std::string_view verdict_of(const Change& change) {
  if (change.before.saved.result->status == Status::rehearsed &&
      change.kind == ChangeKind::stopped_passing) {
    return "no longer rehearsed";
  }
  if (change.after.saved.result->status == Status::rehearsed &&
      change.kind == ChangeKind::started_passing) {
    return "now rehearsed";
  }
  return name_of(change.kind);
}

struct Changes {
  double threshold = 0;  // The slowdown that is tolerated, where 0.05 is 5%.
  bool complete = true;  // Whether every run on both sides finished.
  std::vector<Change> matched;
  std::vector<SavedResult> only_old, only_new;
  std::vector<Inconclusive> inconclusive;
  std::vector<std::string> warnings;

  int64_t regressions() const { return std::ranges::count(matched, true, &Change::regression); }
};

}  // namespace ringbench
