#include "tool/advise/measured.hpp"

#include <algorithm>

#include "tool/advise/heuristic.hpp"
#include "tool/base/lists.hpp"
#include "tool/cases/sampler.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/problem/result_metrics.hpp"

namespace ringbench {
namespace {

// These results are of one problem in one phase, so their times can be compared.
struct ComparableResults {
  ModelPhase phase;
  Case problem;                 // Its algorithm, function, ranks and Ulysses size are cleared.
  std::vector<size_t> indices;  // They index the sweep's results.
};

Case problem_of(Case c) {
  c.algorithm.clear();
  c.impl.clear();
  c.ranks = 0;
  c.ulysses_size = 0;
  return c;
}

// A function chooses its own layout, so it is set beside the algorithms in each of theirs.
bool belongs_to(const ComparableResults& set, const Case& c) {
  if (set.phase != phase_of(c) || set.problem.seq_len != c.seq_len) return false;
  Case problem = problem_of(c);
  if (c.has_impl()) problem.layout = set.problem.layout;
  return problem == set.problem;
}

// The sets are in the order in which their problems first appear, and those that only functions
// have come last. Skipped cases are left out.
std::vector<ComparableResults> comparable_sets(const std::vector<Result>& results) {
  std::vector<ComparableResults> sets;
  for (const bool of_impl : {false, true}) {
    for (size_t i = 0; i < results.size(); ++i) {
      const Case& c = results[i].job.c;
      if (results[i].status == Status::skipped || c.has_impl() != of_impl) continue;
      bool has_set = false;
      for (ComparableResults& set : sets) {
        if (!belongs_to(set, c)) continue;
        set.indices.push_back(i);
        has_set = true;
      }
      if (!has_set)
        sets.push_back({.phase = phase_of(c), .problem = problem_of(c), .indices = {i}});
    }
  }
  return sets;
}

// Returns whether the result's time is what a real job of that size would take.
bool has_realistic_time(const Result& result) {
  const Placement& place = result.placement;
  const bool through_host = place.device == DeviceKind::cuda &&
                            place.transport == TransportKind::shm && result.job.c.ranks > 1;
  return result.timing && !place.rehearsed && !place.oversubscribed && !through_host;
}

// Returns the index of the timed result that the speedup of `c` is measured against.
std::optional<size_t> baseline_of(const Case& c, const ComparableResults& set,
                                  const std::vector<Result>& results) {
  for (const size_t i : set.indices) {
    const Result& other = results[i];
    if (!other.timing || other.job.c.ranks != 1) continue;
    const bool same_algorithm = other.job.c.algorithm == c.algorithm;
    const bool is_sharded_algorithm = !is_baseline(other.job.c) && !other.job.c.has_impl();
    if (is_baseline(c) ? is_sharded_algorithm : same_algorithm) return i;
  }
  return {};
}

Recommendation recommend_for_set(const ComparableResults& set, const std::vector<Result>& results,
                                 int64_t gpu_count) {
  std::vector<size_t> by_time = set.indices;
  std::erase_if(by_time, [&](size_t i) { return !has_realistic_time(results[i]); });
  std::ranges::sort(by_time, {},
                    [&](size_t i) { return std::pair(results[i].timing->median_ms, i); });

  Recommendation answer = recommend_by_heuristic(gpu_count, set.problem.seq_len);
  answer.phase = set.phase;
  for (const size_t i : by_time) {
    if (!answer.best) {
      answer.best = results[i];
    } else if (too_close_to_call(*answer.best->timing, *results[i].timing)) {
      answer.too_close_to_call.push_back(results[i]);
    }
  }
  return answer;
}

// The result was read from a file, so its case may be invalid or have an unknown algorithm.
bool may_replace_prediction(const Result& result) {
  const Job& job = result.job;
  return has_realistic_time(result) && job.checking.fault.empty() && !why_invalid(job.c) &&
         !job.c.has_impl() && find_algorithm(job.c.algorithm) != nullptr;
}

}  // namespace

ModelPhase phase_of(const Case& c) {
  if (c.backward) return ModelPhase::train;
  if (decodes(c)) return ModelPhase::decode;
  return ModelPhase::prefill;
}

void add_speedups(std::vector<Result>& results) {
  for (const ComparableResults& set : comparable_sets(results)) {
    for (const size_t i : set.indices) {
      Result& result = results[i];
      const std::optional<size_t> baseline = baseline_of(result.job.c, set, results);
      if (!result.timing || !baseline) continue;
      result.timing->speedup = results[*baseline].timing->median_ms / result.timing->median_ms;
      result.timing->efficiency = *result.timing->speedup / result.job.c.ranks;
    }
  }
}

std::vector<size_t> doubtful_baselines(const std::vector<Result>& results) {
  std::vector<size_t> doubtful;
  for (const ComparableResults& set : comparable_sets(results)) {
    for (const size_t i : set.indices) {
      if (exceeds_ceiling(results[i]))
        add_once(doubtful, *baseline_of(results[i].job.c, set, results));
    }
  }
  return doubtful;
}

std::vector<Recommendation> recommend_from(const std::vector<Result>& results, int64_t gpu_count) {
  const std::vector<ComparableResults> sets = comparable_sets(results);
  std::vector<Recommendation> all;
  // Decode comes last, because the heuristic is meant for the other phases.
  for (const ComparableResults& set : sets) {
    if (set.phase != ModelPhase::decode) all.push_back(recommend_for_set(set, results, gpu_count));
  }
  for (const ComparableResults& set : sets) {
    if (set.phase == ModelPhase::decode) all.push_back(recommend_for_set(set, results, gpu_count));
  }
  return all;
}

std::vector<Result> usable_measurements(std::vector<Result> results) {
  std::erase_if(results, [](const Result& result) { return !may_replace_prediction(result); });
  if (results.empty()) return results;
  const DeviceKind device = results.front().placement.device;
  std::erase_if(results, [&](const Result& result) { return result.placement.device != device; });
  return results;
}

}  // namespace ringbench
