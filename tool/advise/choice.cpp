#include "tool/advise/choice.hpp"

#include <algorithm>
#include <cmath>

#include "tool/advise/frameworks/frameworks.hpp"
#include "tool/advise/search/candidates.hpp"
#include "tool/advise/search/fit.hpp"
#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

using CandidatePointers = std::vector<const Candidate*>;
// This maps each sequence-parallel size to its fastest feasible candidate.
using FastestBySize = std::map<int64_t, const Candidate*>;

// A candidate with the same plan as another is passed over, unless it has a measurement of its
// own. On one rank, the candidate that is listed for all the others is already the measured one.
bool may_be_recommended(const Candidate& c) {
  if (!c.feasible) return false;
  return c.same_as.empty() || (c.ranks > 1 && has_measured_time(c));
}

std::string percent(double share) { return text("{:.3g}%", 100 * share); }

// Returns, for example, "reaches 61% (bound by link)".
std::string efficiency_text(const Candidate& c) {
  std::string words = text("reaches {}", percent(c.efficiency.value_or(0)));
  if (c.bound && c.bound != Bound::kernel) words += text(" (bound by {})", name_of(*c.bound));
  return words;
}

// Returns, for example, "takes 12.0 ms a layer". It gives the figure that the goal judges by.
std::string speed_text(const AdviceRequest& request, const Candidate& c) {
  if (request.goal == Goal::throughput && c.tokens_per_s_per_gpu) {
    const double rate = *c.tokens_per_s_per_gpu;
    const std::string number = rate < 100 ? text("{:.3g}", rate) : grouped(std::llround(rate));
    return text("reaches {} tokens/s a GPU", number);
  }
  if (request.goal == Goal::throughput) return efficiency_text(c);
  if (!c.batch_ms) return text("takes {} a layer", duration_text(*c.predicted_ms / 1e3));
  const char* unit = request.phase == ModelPhase::decode ? "token" : "batch";
  return text("takes {} a {}", duration_text(*c.batch_ms / 1e3), unit);
}

// A job that is tight, or was not counted, is not said to fit.
const char* fit_verb(const Candidate& c, const char* if_it_fits) {
  if (c.fit == Fit::fits) return if_it_fits;
  return c.fit == Fit::tight ? "may fit" : "can run";
}

const char* risk_text(const AdviceRequest& request, const Candidate& tight) {
  return is_over_limit(request, tight) ? "is estimated above the limit" : "is tight";
}

ChosenCandidate choose_by_efficiency(double min_efficiency, const FastestBySize& by_size) {
  constexpr double kRoundingSlack = 1e-9;
  const std::string threshold = percent(min_efficiency);
  ChosenCandidate choice{.best = by_size.begin()->second};
  const char* fits = fit_verb(*choice.best, "fits");
  choice.why = text("it is the smallest size that {0}, and none that {0} keeps {1} efficiency",
                    fits, threshold);
  for (const auto& [size, candidate] : by_size) {
    if (*candidate->efficiency < min_efficiency - kRoundingSlack) continue;
    choice.best = candidate;
    choice.why = text("it is the largest size that {} and keeps {} efficiency", fits, threshold);
    if (const auto next = by_size.upper_bound(size); next != by_size.end())
      choice.why += text("; size {} {}", next->first, efficiency_text(*next->second));
  }
  return choice;
}

// Each pair of a tensor- and a pipeline-parallel size puts forward the sequence-parallel size that
// its efficiency allows, and the quickest of those wins.
ChosenCandidate choose_efficient_and_quick(const AdviceRequest& request,
                                           const CandidatePointers& ranked) {
  std::map<std::pair<int64_t, int64_t>, FastestBySize> by_layout;
  for (const Candidate* c : ranked)
    by_layout[{c->tensor_parallel, c->pipeline_parallel}].try_emplace(c->ranks, c);
  ChosenCandidate chosen;
  for (const auto& [layout, by_size] : by_layout) {
    ChosenCandidate choice = choose_by_efficiency(request.min_efficiency, by_size);
    if (chosen.best == nullptr ||
        cost_at_goal(request, *choice.best) < cost_at_goal(request, *chosen.best))
      chosen = std::move(choice);
  }
  if (by_layout.size() > 1)
    chosen.why =
        "its tensor and pipeline sizes finish a batch soonest, and with them " + chosen.why;
  return chosen;
}

// There is at least one candidate.
ChosenCandidate choose_among(const AdviceRequest& request, const CandidatePointers& ranked) {
  const Candidate* first = ranked.front();
  const char* fit = fit_verb(*first, "fit");
  if (request.goal == Goal::throughput) {
    const char* what =
        first->tokens_per_s_per_gpu ? "has the most tokens a second" : "does the most attention";
    return {.best = first, .why = text("it {} for each GPU, of those that {}", what, fit)};
  }
  if (request.phase == ModelPhase::decode)
    return {.best = first, .why = text("it has the lowest latency of those that {}", fit)};
  const auto has_efficiency = [](const Candidate* c) { return c->efficiency.has_value(); };
  if (!std::ranges::all_of(ranked, has_efficiency)) {
    return {.best = first,
            .why = "it is the fastest, and without a time for one rank there is no efficiency"};
  }
  return choose_efficient_and_quick(request, ranked);
}

// Returns the candidate that comes closest to running: the one that needs the least memory or, if
// none was costed, one whose algorithm the framework offers. With a `size`, it looks only at that
// size, and returns null if there is no candidate of it.
const Candidate* closest_to_feasible(const AdviceRequest& request,
                                     const std::vector<Candidate>& candidates,
                                     std::optional<int64_t> size) {
  const auto distance = [&](const Candidate& c) {
    const bool was_not_costed = !c.memory;
    const double bytes = was_not_costed ? 0 : counted_bytes(c);
    const bool is_not_offered = !offers(request.framework, c.algorithm);
    return std::tuple(was_not_costed, bytes, is_not_offered);
  };
  const Candidate* closest = nullptr;
  for (const Candidate& c : candidates) {
    if (size && c.ranks != *size) continue;
    if (closest == nullptr || distance(c) < distance(*closest)) closest = &c;
  }
  return closest;
}

// Says what keeps the sequence from being split further than in `closest`, if a rule does.
std::optional<std::string> why_no_larger_size(const AdviceRequest& request,
                                              const std::vector<Candidate>& candidates,
                                              const Candidate& closest) {
  std::optional<std::string> reason;
  for (const Candidate& c : candidates) {
    if (c.ranks <= closest.ranks || c.tensor_parallel != closest.tensor_parallel ||
        c.pipeline_parallel != closest.pipeline_parallel)
      continue;
    if (c.memory) return {};
    const bool uses_all_gpus = request.gpus % gpus_per_replica(request, c) == 0;
    if (!reason && uses_all_gpus && offers(request.framework, c.algorithm)) reason = c.reason;
  }
  return reason;
}

std::string why_none_is_feasible(const AdviceRequest& request,
                                 const std::vector<Candidate>& candidates) {
  if (const Candidate* closest = closest_to_fitting(candidates)) {
    std::string why = text("in the layout that needs the least memory, {}", closest->reason);
    if (const auto reason = why_no_larger_size(request, candidates, *closest))
      why += "; larger sequence sizes are ruled out, as " + *reason;
    if (is_near_miss(request, *closest))
      why += "; it is over by less than the estimate's error, so a trial may still run";
    return why;
  }
  const Candidate* closest = closest_to_feasible(request, candidates, /*size=*/std::nullopt);
  if (closest == nullptr) return "no layout has the sizes that were given";
  return text("every candidate is ruled out; for {} at size {}, {}", closest->algorithm,
              closest->ranks, closest->reason);
}

std::string why_size_cannot_run(const AdviceRequest& request, const std::vector<Candidate>& ranked,
                                int64_t size) {
  if (const Candidate* closest = closest_to_feasible(request, ranked, size))
    return text("is ruled out: {}", closest->reason);
  if (request.sequence_parallel) return "is not the --sequence-parallel that was given";
  if (splits_within_tensor_group(request)) {
    return text("is too large, since {} splits {} only within one tensor-parallel group",
                request.framework->name, name_of(request.phase));
  }
  return text("is beyond the {} ranks that are costed", grouped(kMaxRanks));
}

}  // namespace

// A tight job may run out of memory, so it is chosen only if none has room to spare.
ChosenCandidate choose_best(const AdviceRequest& request, const std::vector<Candidate>& ranked) {
  CandidatePointers feasible;
  std::map<int, CandidatePointers> by_risk;
  for (const Candidate& c : ranked) {
    if (!may_be_recommended(c)) continue;
    feasible.push_back(&c);
    by_risk[memory_risk(request, c)].push_back(&c);
  }
  if (feasible.empty()) return {.why = why_none_is_feasible(request, ranked)};
  const auto& [lowest_risk, safest] = *by_risk.begin();
  ChosenCandidate of_all = choose_among(request, feasible);
  if (memory_risk(request, *of_all.best) == lowest_risk) return of_all;
  ChosenCandidate choice = choose_among(request, safest);
  const Candidate& tight = *of_all.best;
  choice.why += text("; size {} with tensor size {} and pipeline size {} {}, but {}", tight.ranks,
                     tight.tensor_parallel, tight.pipeline_parallel, speed_text(request, tight),
                     risk_text(request, tight));
  return choice;
}

const Candidate* closest_to_fitting(const std::vector<Candidate>& ranked) {
  const Candidate* closest = nullptr;
  for (const Candidate& c : ranked) {
    if (c.fit != Fit::no || !c.same_as.empty()) continue;
    if (closest == nullptr || counted_bytes(c) < counted_bytes(*closest)) closest = &c;
  }
  return closest;
}

std::string why_size_lost(const AdviceRequest& request, const std::vector<Candidate>& ranked,
                          const Candidate* best, int64_t size) {
  const auto loser = std::ranges::find_if(
      ranked, [&](const Candidate& c) { return c.ranks == size && c.feasible; });
  if (loser == ranked.end() || best == nullptr) return why_size_cannot_run(request, ranked, size);
  const bool is_faster = cost_at_goal(request, *loser) < cost_at_goal(request, *best);
  if (is_faster && memory_risk(request, *loser) > memory_risk(request, *best))
    return text("{}, but {}", speed_text(request, *loser), risk_text(request, *loser));
  const bool by_efficiency = request.goal == Goal::latency && request.phase != ModelPhase::decode;
  if (by_efficiency && size > best->ranks && loser->efficiency.value_or(1) < request.min_efficiency)
    return text("only {}", efficiency_text(*loser));
  return text("{}, where size {} {}", speed_text(request, *loser), best->ranks,
              speed_text(request, *best));
}

}  // namespace ringbench
