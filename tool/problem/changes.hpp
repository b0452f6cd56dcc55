// What `compare` found between old results and new ones.
#pragma once

#include <algorithm>
#include <array>

#include "tool/problem/result_file.hpp"

namespace ringbench {

enum class ChangeKind {
  faster,
  slower,
  too_close_to_call,
  still_passing,  // without a time on both sides
  started_passing,
  stopped_passing,
  not_passing,  // on either side
};

constexpr std::string_view name_of(ChangeKind kind) {
  constexpr std::array kNames = {"faster",           "slower",          "too close to call",
                                 "still passing",    "started passing", "stopped passing",
                                 "still not passing"};
  return kNames[static_cast<size_t>(kind)];
}

// A case that both sides have.
struct Change {
  // The run that stands for a side: one that went wrong, or else the fastest.
  struct Side {
    SavedResult saved;
    int64_t runs = 0;
    std::optional<double> median_ms;
  };

  Side before, after;
  ChangeKind kind = ChangeKind::not_passing;
  std::optional<double> ratio;   // the new median over the old
  std::optional<double> margin;  // the factor, either way, that noise could explain
  bool regression = false;
};

// The movement's name, except that a rehearsal is never said to pass.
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
  double threshold = 0;  // 0.05 is 5%
  bool complete = true;
  std::vector<Change> matched;
  std::vector<SavedResult> only_old, only_new;
  std::vector<std::string> warnings;

  int64_t regressions() const { return std::ranges::count(matched, true, &Change::regression); }
};

}  // namespace ringbench
