#include "tool/advise/attention/candidate_cost.hpp"

#include <algorithm>

#include "kernels/attention.hpp"
#include "tool/advise/attention/dcp_exchange.hpp"
#include "tool/advise/attention/model_kernels.hpp"
#include "tool/base/text.hpp"
#include "tool/formats/configs/model_families.hpp"
#include "tool/plan/abridged.hpp"
#include "tool/plan/algorithms.hpp"

namespace ringbench {
namespace {

// This is the time of one layer of a group.
struct LayerCost {
  int64_t layers = 0;  // The group has this many.
  bool sliding = false;
  ModelledTime modelled;
  const Result* measured = nullptr;
  double seconds_after_case = 0;  // This part of `modelled` is one that no sweep measures.

  double ms() const {
    if (measured == nullptr) return modelled.total() * 1e3;
    return measured->timing->median_ms + seconds_after_case * 1e3;
  }
};

// `sweep --model` gives a case these, and the advisor's cases do without them.
Case without_extras_of_model(Case c, const Model& model) {
  if (model.has_sinks) c.sinks = false;
  if (model.has_softcap) c.softcap = 0;
  if (family_has_alibi(model.family)) c.alibi = false;
  if (c.edges.window >= c.seq_len) c.edges.window = 0;
  if (c.edges.chunk >= c.seq_len) c.edges.chunk = 0;
  return c;
}

// Returns the fastest measurement of exactly this case, or null. The seed and the scale change
// only the values that are computed, so they need not match.
const Result* measurement_of(const AdviceRequest& request, const Case& c) {
  const Result* fastest = nullptr;
  for (const Result& result : request.measured) {
    // Most results differ in these, which are cheaper to compare than a copy of the whole case.
    if (result.job.c.ranks != c.ranks || result.job.c.seq_len != c.seq_len) continue;
    Case measured = without_extras_of_model(result.job.c, request.model);
    measured.seed = c.seed;
    measured.scale = c.scale;
    if (measured != c) continue;
    if (fastest == nullptr || result.timing->median_ms < fastest->timing->median_ms)
      fastest = &result;
  }
  return fastest;
}

// A time can be modelled only with a profile and, on several ranks, only if that has links.
std::optional<Machine> machine_for(const AdviceRequest& request, const Candidate& candidate) {
  if (!request.hardware) return {};
  if (candidate.ranks > 1 && request.hardware->profile.links.empty()) return {};
  return Machine{.hardware = *request.hardware,
                 .ranks_per_node = ranks_per_node(request, candidate),
                 .use = kernel_use(request)};
}

double seconds_of_collective(const Collective& call, const Case& c, const Machine& machine) {
  return collective_seconds(machine.hardware, call.exchange, call.bytes, c.ranks,
                            machine.ranks_per_node);
}

ModelledTime time_of_part(const AdviceRequest& request, const LayerPart& part,
                          const Machine& machine) {
  const Case& c = part.c;
  const Plan plan = abridged_plan_of(c, machine.ranks_per_node);
  ModelledTime time = predicted_time(c, plan, machine, {.scale = part.scale});
  if (!splits_within_tensor_group(request) || !algorithm_named(c.algorithm).splits_query_heads)
    return time;
  // No work hides dcp's collectives, so the server's own take the place of the plan's.
  time.link = 0;
  for (const Collective& call : dcp_collectives(dcp_style(request), c, c.batch))
    time.link += seconds_of_collective(call, c, machine);
  return time;
}

// Ranks that are not one tensor-parallel group each have all the heads' projections. So they must
// end as tree's do, with every head's output.
double seconds_to_rejoin_heads(const AdviceRequest& request, const Case& c,
                               const Machine& machine) {
  if (splits_within_tensor_group(request) || !algorithm_named(c.algorithm).splits_query_heads)
    return 0;
  return seconds_of_collective(gather_of_outputs(c), c, machine);
}

std::vector<LayerCost> layer_costs(const AdviceRequest& request, const Candidate& candidate,
                                   const std::optional<Machine>& machine, AttendedPairs& pairs) {
  PartCosts<ModelledTime> times([&](LayerPart part) {
    pairs.account_for(part);
    return time_of_part(request, part, *machine);
  });
  std::vector<LayerCost> costs;
  for (const LayerGroup& group : request.model.groups) {
    LayerCost cost{.layers = group.count, .sliding = group.is_local()};
    if (!request.measured.empty()) {
      const LayerCase layer = layer_case(request, candidate, group);
      if (layer.sweep_measures_it) cost.measured = measurement_of(request, layer.c);
    }
    if (machine) {
      const std::vector<LayerPart> parts = layer_parts(request, candidate, group);
      for (const LayerPart& part : parts) cost.modelled.add(times.of(part));
      cost.seconds_after_case = seconds_to_rejoin_heads(request, parts.front().c, *machine);
      cost.modelled.link += cost.seconds_after_case;
    }
    costs.push_back(cost);
  }
  return costs;
}

// Returns the mean time of the layers that `counts` accepts, if there are any and all have a time.
template <class Predicate>
std::optional<double> mean_layer_ms(const std::vector<LayerCost>& costs, bool is_modelled,
                                    Predicate counts) {
  double layers = 0;
  for (const LayerCost& cost : costs) {
    if (counts(cost)) layers += static_cast<double>(cost.layers);
  }
  if (layers == 0) return {};
  double mean = 0;
  for (const LayerCost& cost : costs) {
    if (!counts(cost)) continue;
    if (cost.measured == nullptr && !is_modelled) return {};
    mean += static_cast<double>(cost.layers) / layers * cost.ms();
  }
  return mean;
}

void fill_in_times(const std::vector<LayerCost>& costs, bool is_modelled, CostedCandidate& costed) {
  const auto mean_ms = [&](auto counts) { return mean_layer_ms(costs, is_modelled, counts); };
  Candidate& candidate = costed.candidate;
  candidate.group_ms.clear();
  candidate.predicted_ms = mean_ms([](const LayerCost&) { return true; });
  candidate.full_layer_ms = mean_ms([](const LayerCost& cost) { return !cost.sliding; });
  candidate.sliding_layer_ms = mean_ms([](const LayerCost& cost) { return cost.sliding; });
  if (candidate.predicted_ms) {
    for (const LayerCost& cost : costs) candidate.group_ms.push_back(cost.ms());
  }
  if (!is_modelled) return;
  double layers = 0;
  for (const LayerCost& cost : costs) layers += static_cast<double>(cost.layers);
  costed.modelled.emplace();
  for (const LayerCost& cost : costs)
    costed.modelled->add(cost.modelled, static_cast<double>(cost.layers) / layers);
}

// Says where the mean time came from. If several groups were measured, the first gives the kernel
// and the bound.
void fill_in_source(const AdviceRequest& request, const std::vector<LayerCost>& costs,
                    CostedCandidate& costed) {
  Candidate& candidate = costed.candidate;
  const auto is_measured = [](const LayerCost& cost) { return cost.measured != nullptr; };
  const auto first_measured = std::ranges::find_if(costs, is_measured);
  if (first_measured == costs.end()) {
    candidate.source = TimeSource::modelled;
    candidate.kernel = kernel_names(request, layer_cases(request, candidate));
    return;
  }
  const Result& result = *first_measured->measured;
  if (const auto& breakdown = result.timing->breakdown;
      breakdown && breakdown->bound != Bound::unexplained)
    costed.measured_bound = breakdown->bound;
  if (std::ranges::all_of(costs, is_measured)) {
    candidate.source = TimeSource::measured;
    if (costs.front().seconds_after_case > 0) candidate.source = TimeSource::partly_measured;
    candidate.kernel = result.placement.kernel;
  } else {
    candidate.source = TimeSource::partly_measured;
    candidate.kernel = text("{}, {}", result.placement.kernel,
                            kernel_names(request, layer_cases(request, candidate)));
  }
}

// A KV head is copied where there are fewer of them than GPUs.
std::optional<std::string> why_heads_do_not_divide(const LayerGroup& group,
                                                   int64_t tensor_parallel) {
  if (group.heads % tensor_parallel != 0)
    return text("the tensor-parallel size must divide the {}", counted(group.heads, "head"));
  if (group.kv_heads % tensor_parallel != 0 && tensor_parallel % group.kv_heads != 0) {
    return text("the tensor-parallel size must be a divisor or a multiple of the {}",
                counted(group.kv_heads, "KV head"));
  }
  return {};
}

std::optional<std::string> why_part_has_no_plan(Case c) {
  if (ulysses_group(c) > c.heads)
    return text("Ulysses needs a head for each rank, and a GPU has {}", counted(c.heads, "head"));
  if (algorithm_named(c.algorithm).splits_query_heads && c.heads % c.ranks != 0) {
    return text("{} needs a size that divides a GPU's {}", c.algorithm, counted(c.heads, "head"));
  }
  // A model may have larger dims than a case that runs, and its plan can be costed all the same.
  c.head_dim = std::min(c.head_dim, kMaxHeadDim);
  c.value_dim = std::min(c.value_dim, kMaxValueDim);
  return why_unsupported(c);
}

}  // namespace

std::optional<std::string> why_not_plannable(const AdviceRequest& request,
                                             const Candidate& candidate) {
  if (request.model.groups.empty()) return "the model has no layers of attention";
  if (request.phase == ModelPhase::decode && !request.model.causal)
    return "a model that is not causal does not decode";
  if (request.length > kMaxLength)
    return text("plans are for at most {} tokens", abbreviated(kMaxLength));
  if (request.options.batch * request.length > kMaxTokens)
    return text("plans are for at most {} tokens in a batch", grouped(kMaxTokens));
  for (const LayerGroup& group : request.model.groups) {
    if (auto reason = why_heads_do_not_divide(group, candidate.tensor_parallel)) return reason;
    for (const LayerPart& part : layer_parts(request, candidate, group)) {
      if (auto reason = why_part_has_no_plan(part.c)) return reason;
    }
  }
  if (!request.hardware) return {};
  return why_no_kernel(request, layer_cases(request, candidate));
}

void fill_in_costs(const AdviceRequest& request, AttendedPairs& pairs, CostedCandidate& costed) {
  const std::optional<Machine> machine = machine_for(request, costed.candidate);
  const std::vector<LayerCost> costs = layer_costs(request, costed.candidate, machine, pairs);
  costed.candidate.memory = attention_memory(request, costed.candidate);
  fill_in_times(costs, machine.has_value(), costed);
  if (costed.candidate.predicted_ms) fill_in_source(request, costs, costed);
}

}  // namespace ringbench
