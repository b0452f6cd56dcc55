#include "tool/advise/measured.hpp"

#include "tool/advise/heuristic.hpp"
#include "tool/cases/sampler.hpp"
#include "tool/plan/algorithms.hpp"

namespace ringbench {
namespace {

// The indices of the results in each set of rivals.
std::vector<std::vector<size_t>> rivalries(const std::vector<Result>& results) {
  std::vector<std::pair<ModelPhase, Case>> problems;
  std::vector<std::vector<size_t>> sets;
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].status == Status::skipped) continue;
    std::pair problem(phase_of(results[i].job.c), results[i].job.c);
    problem.second.algorithm.clear();
    problem.second.ranks = 0;
    problem.second.ulysses_size = 0;
    const size_t set = std::ranges::find(problems, problem) - problems.begin();
    if (set == sets.size()) {
      problems.push_back(std::move(problem));
      sets.emplace_back();
    }
    sets[set].push_back(i);
  }
  return sets;
}

bool may_be_best(const Result& result) {
  const Placement& place = result.placement;
  const bool through_host = place.device == DeviceKind::cuda &&
                            place.transport == TransportKind::shm && result.job.c.ranks > 1;
  return result.timing && !place.rehearsed && !place.oversubscribed && !through_host;
}

}  // namespace

ModelPhase phase_of(const Case& c) {
  return decodes(c) ? ModelPhase::decode : c.backward ? ModelPhase::train : ModelPhase::prefill;
}

void add_speedups(std::vector<Result>& results) {
  for (const std::vector<size_t>& rivals : rivalries(results)) {
    for (const size_t i : rivals) {
      Result& result = results[i];
      const auto base = std::ranges::find_if(rivals, [&](size_t other) {
        const Case& c = results[other].job.c;
        return results[other].timing && c.ranks == 1 &&
               (is_baseline(result.job.c) ? !is_baseline(c)
                                          : c.algorithm == result.job.c.algorithm);
      });
      if (!result.timing || base == rivals.end()) continue;
      result.timing->speedup = results[*base].timing->median_ms / result.timing->median_ms;
      result.timing->efficiency = *result.timing->speedup / result.job.c.ranks;
    }
  }
}

std::vector<Result> trustworthy(std::vector<Result> results) {
  std::erase_if(results, [](const Result& result) {
    const Job& job = result.job;
    return !may_be_best(result) || !job.checking.fault.empty() || why_invalid(job.c) ||
           std::ranges::count(algorithms(), job.c.algorithm, &Algorithm::name) == 0;
  });
  if (results.empty()) return results;
  const DeviceKind device = results.front().placement.device;
  std::erase_if(results, [&](const Result& result) { return result.placement.device != device; });
  return results;
}

std::vector<Recommendation> recommend_from(const std::vector<Result>& results, int64_t gpu_count) {
  std::vector<Recommendation> all;
  std::vector<Recommendation> decodes_last;  // since the heuristic is about the other phases
  for (std::vector<size_t> rivals : rivalries(results)) {
    const Case& c = results[rivals.front()].job.c;
    Recommendation& advice =
        (decodes(c) ? decodes_last : all).emplace_back(recommend(gpu_count, c.seq_len));
    advice.phase = phase_of(c);
    std::erase_if(rivals, [&](size_t i) { return !may_be_best(results[i]); });
    std::ranges::sort(rivals, {},
                      [&](size_t i) { return std::pair(results[i].timing->median_ms, i); });
    for (const size_t i : rivals) {
      if (!advice.best) {
        advice.best = results[i];
      } else if (too_close_to_call(*advice.best->timing, *results[i].timing)) {
        advice.too_close_to_call.push_back(results[i]);
      }
    }
  }
  all.insert(all.end(), decodes_last.begin(), decodes_last.end());
  return all;
}

}  // namespace ringbench
