#include "tool/advise/advisor.hpp"

#include <algorithm>

#include "kernels/attention.hpp"
#include "tool/advise/candidates.hpp"
#include "tool/advise/frameworks.hpp"
#include "tool/base/text.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/problem/case_fields.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

// This maps each sequence-parallel size to its fastest feasible candidate.
using FastestBySize = std::map<int64_t, const Candidate*>;

// A candidate with the same plan as another is passed over, unless it has a measurement of its
// own. On one rank, the candidate that is listed for all the others is already the measured one.
bool may_be_recommended(const Candidate& c) {
  if (!c.feasible) return false;
  return c.same_as.empty() || (c.ranks > 1 && has_measured_time(c));
}

FastestBySize fastest_by_size(const std::vector<Candidate>& ranked) {
  FastestBySize fastest;
  for (const Candidate& c : ranked) {
    if (may_be_recommended(c)) fastest.try_emplace(c.ranks, &c);
  }
  return fastest;
}

// Of equally fast ones, it returns the smallest.
const Candidate& fastest_of_all(const FastestBySize& by_size) {
  const Candidate* fastest = by_size.begin()->second;
  for (const auto& [size, candidate] : by_size) {
    if (*candidate->predicted_ms < *fastest->predicted_ms) fastest = candidate;
  }
  return *fastest;
}

std::string percent(double share) { return text("{:.3g}%", 100 * share); }

std::string predicted_time_text(const Candidate& c) { return duration_text(*c.predicted_ms / 1e3); }

// Returns, for example, "reaches 61% (bound by link)".
std::string efficiency_text(const Candidate& c) {
  std::string words = text("reaches {}", percent(c.efficiency.value_or(0)));
  if (c.bound && c.bound != Bound::kernel) words += text(" (bound by {})", name_of(*c.bound));
  return words;
}

void choose_by_efficiency(double min_efficiency, const FastestBySize& by_size, Advice& advice) {
  constexpr double kRoundingSlack = 1e-9;
  const std::string threshold = percent(min_efficiency);
  advice.best = *by_size.begin()->second;
  advice.why =
      text("it is the smallest size that fits, and none that fits keeps {} efficiency", threshold);
  for (const auto& [size, candidate] : by_size) {
    if (*candidate->efficiency < min_efficiency - kRoundingSlack) continue;
    advice.best = *candidate;
    advice.why = text("it is the largest size that fits and keeps {} efficiency", threshold);
    if (const auto next = by_size.upper_bound(size); next != by_size.end())
      advice.why += text("; size {} {}", next->first, efficiency_text(*next->second));
  }
}

void choose_best(const AdviceRequest& request, const FastestBySize& by_size, Advice& advice) {
  const Candidate& fastest = fastest_of_all(by_size);
  if (request.phase == ModelPhase::decode) {
    advice.best = fastest;
    advice.why = "it has the lowest latency of those that fit";
  } else if (!fastest.efficiency) {
    advice.best = fastest;
    advice.why = "it is the fastest, and without a time for one rank there is no efficiency";
  } else {
    choose_by_efficiency(request.min_efficiency, by_size, advice);
  }
}

// Returns the candidate that comes closest to running: the one that needs the least memory or, if
// none was costed, one whose algorithm the framework offers. With a `size`, it looks only at that
// size, and returns null if there is no candidate of it.
const Candidate* closest_to_feasible(const AdviceRequest& request,
                                     const std::vector<Candidate>& candidates,
                                     std::optional<int64_t> size) {
  const auto distance = [&](const Candidate& c) {
    const bool was_not_costed = !c.memory;
    const double bytes = c.memory.value_or(MemoryUse{}).total();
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

std::string why_none_is_feasible(const AdviceRequest& request,
                                 const std::vector<Candidate>& candidates) {
  const Candidate& closest = *closest_to_feasible(request, candidates, /*size=*/std::nullopt);
  std::string why = text("every candidate is ruled out; for {} at size {}, {}", closest.algorithm,
                         closest.ranks, closest.reason);
  const bool lacks_only_memory = closest.memory && closest.predicted_ms;
  if (!lacks_only_memory) return why;
  why += "; try more GPUs";
  if (request.phase == ModelPhase::train && closest.memory->other_layers > 0)
    why += ", or --recompute";
  return why;
}

// Says why `size` is worse than the best. The text is printed after the size.
std::string why_size_lost(const AdviceRequest& request, const FastestBySize& by_size,
                          const Advice& advice, int64_t size) {
  if (size > ranks_available(request)) {
    if (splits_within_tensor_group(request)) {
      return text("is more than {}'s decode can use: the {} of one tensor-parallel group",
                  request.framework->name, counted(request.tensor_parallel, "GPU"));
    }
    return text("would take {} GPUs with --tensor-parallel {}",
                grouped(size * request.tensor_parallel), request.tensor_parallel);
  }
  if (!by_size.contains(size)) {
    const Candidate* closest = closest_to_feasible(request, advice.candidates, size);
    if (closest == nullptr)
      return text("is beyond the {} ranks that are costed", grouped(kMaxRanks));
    return text("is ruled out: {}", closest->reason);
  }
  const Candidate& best = *advice.best;
  const Candidate& loser = *by_size.at(size);
  if (request.phase != ModelPhase::decode && size > best.ranks && loser.efficiency)
    return text("only {}", efficiency_text(loser));
  return text("takes {} a layer, where size {} takes {}", predicted_time_text(loser), best.ranks,
              predicted_time_text(best));
}

// A sweep needs a time on one rank to give an efficiency. That is worth asking for only if one
// layer fits on one GPU and does not take too long there.
bool should_sweep_one_rank_too(const AdviceRequest& request, const Advice& advice) {
  constexpr double kLongestLayerMs = 10e3;
  if (advice.best->ranks == 1 || splits_within_tensor_group(request)) return false;
  const Candidate& one_rank = *closest_to_feasible(request, advice.candidates, /*size=*/1);
  return one_rank.memory && one_rank.predicted_ms.value_or(0) < kLongestLayerMs &&
         one_rank.memory->tensors + one_rank.memory->buffers < request.memory_bytes;
}

// Returns the command that would measure the best candidate, or nothing if no kernel can run it.
std::string confirming_sweep(const AdviceRequest& request, const Advice& advice) {
  const Case c = layer_groups(request, *advice.best).front().c;
  if (std::max(c.head_dim, c.value_dim) > kMaxHeadDim) return "";

  std::vector<std::string_view> names = {c.algorithm};
  std::vector<int> ranks = {c.ranks};
  if (should_sweep_one_rank_too(request, advice)) {
    ranks.insert(ranks.begin(), 1);
    // One rank cannot form a Ulysses group of several, so it runs the algorithm without groups.
    if (c.ulysses_size > 1) names.push_back(algorithm_named(c.algorithm).same_as_without_groups);
  }

  std::string command =
      text("ringbench sweep --algorithm {} --ranks {}", join(names, ","), join(ranks, ","));
  if (c.ulysses_size > 0) command += text(" --ulysses-size {}", c.ulysses_size);
  command += " " + shape_flags(c);
  if (advice.device == DeviceKind::cpu) command += " --device cpu";
  return command;
}

// Fills in the fields that repeat the request.
Advice advice_without_answer(const AdviceRequest& request) {
  Advice advice{.model = request.model,
                .tensor_parallel = request.tensor_parallel,
                .gpus_per_node = request.gpus_per_node,
                .memory_bytes = request.memory_bytes,
                .reserved_bytes = request.reserved_bytes,
                .min_efficiency = request.min_efficiency};
  if (request.framework != nullptr) advice.framework = request.framework->name;
  if (request.hardware) {
    advice.hardware = request.hardware->profile.name;
    advice.device = request.hardware->profile.placement.device;
  } else if (!request.measured.empty()) {
    advice.device = request.measured.front().placement.device;
  }
  return advice;
}

}  // namespace

std::string shape_flags(const Case& c) {
  std::string flags = text("--seq-len {} --heads {} --kv-heads {} --head-dim {}",
                           abbreviated(c.seq_len), c.heads, c.kv_heads, c.head_dim);
  if (c.value_dim != c.head_dim) flags += text(" --value-dim {}", c.value_dim);
  flags += changed_flags(c, kAdvise, {"heads", "kv-heads", "head-dim", "value-dim"});
  if (c.backward) flags += " --backward";
  return flags;
}

Advice advise_on(const AdviceRequest& request, int64_t heuristic_size) {
  Advice advice = advice_without_answer(request);
  advice.candidates = ranked_candidates(request);
  const FastestBySize by_size = fastest_by_size(advice.candidates);
  if (by_size.empty()) {
    advice.why = why_none_is_feasible(request, advice.candidates);
    return advice;
  }
  choose_best(request, by_size, advice);
  if (heuristic_size != advice.best->ranks) {
    advice.against_heuristic = text("the heuristic's {} {}", heuristic_size,
                                    why_size_lost(request, by_size, advice, heuristic_size));
  }
  advice.confirm = confirming_sweep(request, advice);
  advice.settings = framework_settings(request, layer_groups(request, *advice.best).back().c);
  return advice;
}

}  // namespace ringbench
