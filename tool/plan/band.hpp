// A band says in closed form which keys each query of one document sees, under any mask.
#pragma once

#include <array>
#include <numeric>

#include "tool/plan/zigzag_document.hpp"
#include "tool/problem/case.hpp"

namespace ringbench {

// This is farther than any two tokens are apart.
constexpr int64_t kUnbounded = 4 * kMaxLength;

// The lengths of the runs in which an edge moves, longest first. 0 is none.
using Steps = std::array<int64_t, 2>;

// An edge pairs each token of one side with the other side's tokens before some end. The end of
// token t is t + shift or, if that is sooner, the end of the run that t is in. It never decreases.
struct Edge {
  int64_t shift = 0;
  int64_t own_origin = 0;    // Runs begin at this token,
  int64_t other_origin = 0;  // which is in the same place as this one of the other side.
  Steps steps = {};

  int64_t end_of(int64_t token) const {
    int64_t end = token + shift;
    for (const int64_t step : steps) {
      if (step > 0) end = std::min(end, other_origin + round_down(token - own_origin, step) + step);
    }
    return end;
  }

  // The first token that is paired with `other`.
  int64_t first_with(int64_t other) const {
    int64_t first = other - shift + 1;
    for (const int64_t step : steps) {
      if (step > 0) first = std::max(first, own_origin + round_down(other - other_origin, step));
    }
    return first;
  }

  // The least multiple of `period` after which the edge repeats, or kUnbounded if that is less.
  int64_t repeat(int64_t period) const {
    for (const int64_t step : steps) period = common_period(period, std::max<int64_t>(step, 1));
    return period;
  }

  static int64_t common_period(int64_t a, int64_t b) {
    if (std::max(a, b) >= kUnbounded) return kUnbounded;
    if (a == b || b == 1) return a;
    return std::min(std::lcm(a, b), kUnbounded);
  }

  // `value` may be negative.
  static int64_t round_down(int64_t value, int64_t step) {
    const int64_t rest = value % step;
    return value - rest - (rest < 0 ? step : 0);
  }
};

// Query i of [query_begin, query_end) sees key j of [key_begin, key_end) if
// i + back <= j < i + ahead, and if j is neither before the start of i's run of any of
// `back_steps`, nor after the end of its run of any of `ahead_steps`.
//
// A query's own position always meets these rules, even if no key is there. So what consecutive
// queries see has no gaps.
struct Band {
  int64_t query_begin = 0;
  int64_t query_end = 0;
  int64_t key_begin = 0;
  int64_t key_end = 0;
  int64_t back = 0;
  int64_t ahead = 0;
  int64_t query_origin = 0;  // Runs begin at this query,
  int64_t key_origin = 0;    // whose position is that of this key.
  Steps back_steps = {};
  Steps ahead_steps = {};

  Stretch queries() const { return {query_begin, query_end}; }
  Stretch keys() const { return {key_begin, key_end}; }
  bool has_runs() const { return back_steps[0] > 0 || ahead_steps[0] > 0; }

  // Query i is at position i + offset().
  int64_t offset() const { return key_origin - query_origin; }

  // A query and a key are a visible pair if both edges pair them.
  Edge edge_of_queries() const { return {ahead, query_origin, key_origin, ahead_steps}; }
  Edge edge_of_keys() const { return {1 - back, key_origin, query_origin, back_steps}; }

  int64_t first(int64_t query) const {
    return std::clamp(edge_of_keys().first_with(query), key_begin, key_end);
  }
  int64_t last(int64_t query) const {
    return std::clamp(edge_of_queries().end_of(query), key_begin, key_end);
  }

  // The keys that any of these queries sees. Those outside the band see none.
  Stretch seen_by(Stretch run) const {
    run = run.within(queries());
    if (run.empty()) return {};
    return {first(run.begin), last(run.end - 1)};
  }

  // Its queries are the keys, and each sees the queries that see it.
  Band transposed() const {
    return {.query_begin = key_begin,
            .query_end = key_end,
            .key_begin = query_begin,
            .key_end = query_end,
            .back = 1 - ahead,
            .ahead = 1 - back,
            .query_origin = key_origin,
            .key_origin = query_origin,
            .back_steps = ahead_steps,
            .ahead_steps = back_steps};
  }
};

}  // namespace ringbench
