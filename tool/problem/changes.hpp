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

// A case that both sides have.
struct Change {
  // A side may have run the case several times.
  struct Side {
    SavedResult saved;  // It is a run that went wrong if there is one, and otherwise the fastest.
    int64_t runs = 0;
    std::optional<double> median_ms;
  };

  Side before, after;
  ChangeKind kind = ChangeKind::not_passing;
  std::optional<double> ratio;   // The new median divided by the old.
  std::optional<double> margin;  // The factor, either way, that noise could explain.
  bool regression = false;       // It stopped passing, or is slower by more than the threshold.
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
  std::vector<std::string> warnings;

  int64_t regressions() const { return std::ranges::count(matched, true, &Change::regression); }
};

}  // namespace ringbench
