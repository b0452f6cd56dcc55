#include "tool/advise/advisor.hpp"

#include <algorithm>

#include "kernels/attention.hpp"
#include "tool/advise/candidates.hpp"
#include "tool/advise/frameworks.hpp"
#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

// The fastest feasible candidate of each size.
using Leaders = std::map<int64_t, const Candidate*>;

Leaders leaders_of(const std::vector<Candidate>& ranked) {
  Leaders leaders;
  for (const Candidate& c : ranked) {
    const bool stands_alone =
        c.same_as.empty() || (c.ranks > 1 && c.source != TimeSource::modelled);
    if (c.feasible && stands_alone) leaders.try_emplace(c.ranks, &c);
  }
  return leaders;
}

std::string percent(double share) { return text("{:.3g}%", 100 * share); }

std::string predicted_time_text(const Candidate& c) { return duration_text(*c.predicted_ms / 1e3); }

// "reaches 61% (bound by link)"
std::string efficiency_of(const Candidate& c) {
  return text("reaches {}{}", percent(c.efficiency.value_or(0)),
              !c.bound || c.bound == Bound::kernel ? "" : text(" (bound by {})", name_of(c.bound)));
}

const Candidate& fastest(const Leaders& leaders) {
  return *std::ranges::min_element(leaders, {}, [](const auto& l) {
            return *l.second->predicted_ms;
          })->second;
}

void choose(const AdviceRequest& request, const Leaders& leaders, Advice& advice) {
  if (request.phase == ModelPhase::decode || !fastest(leaders).efficiency) {
    advice.best = fastest(leaders);
    advice.why = request.phase == ModelPhase::decode
                     ? "it has the lowest latency of those that fit"
                     : "it is the fastest, and without a time for one rank there is no efficiency";
    return;
  }
  const std::string threshold = percent(request.min_efficiency);
  advice.best = *leaders.begin()->second;
  advice.why =
      text("it is the smallest size that fits, and none that fits keeps {} efficiency", threshold);
  for (const auto& [size, leader] : leaders) {
    if (*leader->efficiency < request.min_efficiency - 1e-9) continue;
    advice.best = *leader;
    advice.why = text("it is the largest size that fits and keeps {} efficiency", threshold);
    if (const auto next = leaders.upper_bound(size); next != leaders.end())
      advice.why += text("; size {} {}", next->first, efficiency_of(*next->second));
  }
}

// Of those of one size, or of any: the one that lacks least memory, else any that a framework has.
const Candidate* nearest_miss(const AdviceRequest& request, const std::vector<Candidate>& all,
                              std::optional<int64_t> size) {
  const auto distance = [&](const Candidate& c) {
    return std::tuple(!c.memory, c.memory ? c.memory->total() : 0,
                      !offers(request.framework, c.algorithm));
  };
  const Candidate* nearest = nullptr;
  for (const Candidate& c : all) {
    if (c.ranks == size.value_or(c.ranks) &&
        (nearest == nullptr || distance(c) < distance(*nearest)))
      nearest = &c;
  }
  return nearest;
}

std::string against_heuristic(const AdviceRequest& request, const Leaders& leaders,
                              const Advice& advice, int64_t size) {
  const Candidate& best = *advice.best;
  if (size == best.ranks) return "";
  const std::string theirs = text("the heuristic's {}", size);
  if (size > ranks_available(request)) {
    if (splits_within_tensor_group(request))
      return text("{} is more than {}'s decode can use: the {} of one tensor-parallel group",
                  theirs, request.framework->name, counted(request.tensor_parallel, "GPU"));
    return text("{} would take {} GPUs with --tensor-parallel {}", theirs,
                grouped(size * request.tensor_parallel), request.tensor_parallel);
  }
  const auto found = leaders.find(size);
  if (found == leaders.end()) {
    const Candidate* miss = nearest_miss(request, advice.candidates, size);
    return miss == nullptr
               ? text("{} is beyond the {} ranks that are costed", theirs, grouped(kMaxRanks))
               : text("{} is ruled out: {}", theirs, miss->reason);
  }
  const Candidate& other = *found->second;
  if (request.phase != ModelPhase::decode && size > best.ranks && other.efficiency)
    return text("{} only {}", theirs, efficiency_of(other));
  return text("{} takes {} a layer, where size {} takes {}", theirs, predicted_time_text(other),
              best.ranks, predicted_time_text(best));
}

// One rank is there for the efficiency, where it can run a layer in reasonable time.
std::string confirming_sweep(const AdviceRequest& request, const Advice& advice) {
  constexpr double kPatienceMs = 10e3;
  const Candidate& best = *advice.best;
  const Case c = layers_of(request, best).front().c;
  if (std::max(c.head_dim, c.value_dim) > kMaxHeadDim) return "";
  const Candidate& alone = *nearest_miss(request, advice.candidates, 1);
  const bool with_one = best.ranks > 1 && !splits_within_tensor_group(request) && alone.memory &&
                        alone.predicted_ms.value_or(0) < kPatienceMs &&
                        alone.memory->tensors + alone.memory->buffers < request.memory_bytes;
  const bool grouped = c.ulysses_size > 1;  // which one rank cannot be
  return text("ringbench sweep --algorithm {}{} --ranks {}{}{} {}{}", c.algorithm,
              grouped && with_one ? ",zigzag" : "", with_one ? "1," : "", c.ranks,
              c.ulysses_size > 0 ? text(" --ulysses-size {}", c.ulysses_size) : "", shape_flags(c),
              advice.device == DeviceKind::cpu ? " --device cpu" : "");
}

Advice restated(const AdviceRequest& request) {
  Advice advice{
      .model = request.model,
      .framework = std::string(request.framework != nullptr ? request.framework->name : ""),
      .tensor_parallel = request.tensor_parallel,
      .gpus_per_node = request.gpus_per_node,
      .memory_bytes = request.memory_bytes,
      .reserved_bytes = request.reserved_bytes,
      .min_efficiency = request.min_efficiency};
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
  if (c.batch > 1) flags += text(" --batch {}", c.batch);
  if (c.dtype != DType::bf16) flags += text(" --dtype {}", name_of(c.dtype));
  if (c.mask != Mask::causal) flags += text(" --mask {}", name_of(c.mask));
  if (c.window > 0) flags += text(" --window {}", c.window);
  return flags + (c.backward ? " --backward" : "");
}

Advice advise_on(const AdviceRequest& request, int64_t heuristic) {
  Advice advice = restated(request);
  advice.candidates = candidates_for(request);
  const Leaders leaders = leaders_of(advice.candidates);
  if (leaders.empty()) {
    const Candidate& miss = *nearest_miss(request, advice.candidates, {});
    advice.why = text("every candidate is ruled out; for {} at size {}, {}", miss.algorithm,
                      miss.ranks, miss.reason);
    if (miss.memory && miss.predicted_ms) {
      const bool saves = request.phase == ModelPhase::train && miss.memory->other_layers > 0;
      advice.why += saves ? "; try more GPUs, or --recompute" : "; try more GPUs";
    }
    return advice;
  }
  choose(request, leaders, advice);
  advice.against_heuristic = against_heuristic(request, leaders, advice, heuristic);
  advice.confirm = confirming_sweep(request, advice);
  if (request.framework != nullptr)
    advice.settings =
        request.framework->settings(request, layers_of(request, *advice.best).back().c);
  return advice;
}

}  // namespace ringbench
