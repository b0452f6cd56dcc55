#include "tool/advise/advisor.hpp"

#include <algorithm>
#include <set>

#include "tool/advise/choice.hpp"
#include "tool/advise/confirming_sweep.hpp"
#include "tool/advise/frameworks/frameworks.hpp"
#include "tool/advise/job/job_cost.hpp"
#include "tool/advise/remedies.hpp"
#include "tool/advise/search/candidates.hpp"
#include "tool/advise/search/fit.hpp"
#include "tool/advise/search/longest_length.hpp"
#include "tool/base/text.hpp"

namespace ringbench {
namespace {

// Fills in the fields that repeat the request.
Advice advice_without_answer(const AdviceRequest& request) {
  Advice advice{.model = request.model,
                .goal = request.goal,
                .options = request.options,
                .tensor_parallel = request.tensor_parallel.value_or(1),
                .gpus_per_node = request.gpus_per_node,
                .memory_bytes = request.memory_bytes,
                .reserved_bytes = request.reserved_bytes.value_or(0),
                .min_efficiency = request.min_efficiency};
  advice.kv_cache_bytes = static_cast<double>(request.options.batch) *
                          kv_cache_bytes(request.model, request.length, request.options.kv_dtype);
  if (request.framework != nullptr) {
    advice.framework = request.framework->name;
    advice.framework_version = request.framework->version;
  }
  if (request.hardware) {
    advice.hardware = request.hardware->profile.name;
    advice.device = request.hardware->profile.placement.device;
  } else if (!request.measured.empty()) {
    advice.device = request.measured.front().placement.device;
  }
  return advice;
}

// `shown` is the candidate whose figures the answer gives, or null.
std::vector<std::string> caveats_of(const AdviceRequest& request, const Candidate* shown) {
  std::vector<std::string> caveats = attention_caveats(request);
  // A server's own caveat says how to lift its limit.
  if (exceeds_context(request) && request.documents.empty() &&
      (request.framework == nullptr || !request.framework->serves)) {
    caveats.push_back(text("the model's positions are extended beyond the {} of its config",
                           grouped(request.model.context_length)));
  }
  if (shown == nullptr) return caveats;
  if (request.framework != nullptr && request.framework->caveats != nullptr)
    std::ranges::move(request.framework->caveats(request, *shown), std::back_inserter(caveats));
  if (!request.model.size) return caveats;
  std::ranges::move(job_caveats(request, *shown), std::back_inserter(caveats));
  if (request.phase == ModelPhase::train && request.options.global_batch == 0) {
    const int64_t sequences = shown->data_parallel * shown->micro_batches * request.options.batch;
    caveats.push_back(text("a step of {} (--global-batch)", counted(sequences, "sequence")));
  }
  return caveats;
}

// Past these limits, only the heuristic answers.
bool is_costed(const AdviceRequest& request) {
  return request.length <= kMaxLength && request.options.batch * request.length <= kMaxTokens;
}

std::optional<bool> can_size_run(const AdviceRequest& request, const std::vector<Candidate>& ranked,
                                 int64_t size) {
  if (request.sequence_parallel.value_or(size) != size) return {};
  if (size > kMaxRanks || !is_costed(request)) return {};
  const bool is_feasible = std::ranges::any_of(
      ranked, [&](const Candidate& c) { return c.feasible && c.ranks == size; });
  // Without a profile, a size is ruled out merely because it was not measured.
  if (!is_feasible && !request.hardware) return {};
  return is_feasible;
}

// A large search has many thousands of candidates. It keeps every algorithm only at the first
// layout's tensor and pipeline sizes and at the best's. Elsewhere it keeps one for each layout.
void thin_out_candidates(Advice& advice) {
  constexpr size_t kMostListedWhole = 1000;
  std::vector<Candidate>& candidates = advice.candidates;
  if (candidates.size() <= kMostListedWhole) return;
  const auto sizes = [](const Candidate& c) {
    return std::pair(c.tensor_parallel, c.pipeline_parallel);
  };
  std::set<std::pair<int64_t, int64_t>> whole = {sizes(std::ranges::min(candidates, {}, sizes))};
  if (const auto& shown = advice.best ? advice.best : advice.closest) whole.insert(sizes(*shown));

  // The feasible candidates come first, so the one that is kept is the best or else the smallest.
  std::map<std::tuple<int64_t, int64_t, int>, const Candidate*> kept;
  for (const Candidate& c : candidates) {
    if (!c.same_as.empty()) continue;
    const Candidate*& other = kept[{c.tensor_parallel, c.pipeline_parallel, c.ranks}];
    if (other != nullptr && (other->feasible || !c.memory)) continue;
    if (other == nullptr || !other->memory || counted_bytes(c) < counted_bytes(*other)) other = &c;
  }
  std::vector<Candidate> thinned;
  for (const Candidate& c : candidates) {
    if (whole.contains(sizes(c)) ||
        kept.at({c.tensor_parallel, c.pipeline_parallel, c.ranks}) == &c)
      thinned.push_back(c);
  }
  candidates = std::move(thinned);
}

}  // namespace

Advice advise_on(const AdviceRequest& request, AttentionCosts& costs, int64_t heuristic_size) {
  Advice advice = advice_without_answer(request);
  advice.candidates = ranked_candidates(request, costs, SearchScope::all);
  const auto [best, why] = choose_best(request, advice.candidates);
  const Candidate* shown = best;
  advice.why = why;
  if (best != nullptr) {
    advice.best = *best;
    advice.tensor_parallel = best->tensor_parallel;
    advice.confirm = confirming_sweep(request, advice);
    if (request.framework != nullptr) advice.settings = request.framework->settings(request, *best);
  } else if (const Candidate* closest = closest_to_fitting(advice.candidates)) {
    shown = closest;
    advice.closest = *closest;
  }
  const bool is_within_limit = best != nullptr && !is_over_limit(request, *best);
  if (!is_within_limit && is_costed(request)) advice.remedies = remedies_for(request, costs);
  advice.assumptions = caveats_of(request, shown);

  advice.heuristic_feasible = can_size_run(request, advice.candidates, heuristic_size);
  if (advice.heuristic_feasible == false || (best != nullptr && best->ranks != heuristic_size)) {
    advice.against_heuristic =
        text("the heuristic's {} {}", heuristic_size,
             why_size_lost(request, advice.candidates, best, heuristic_size));
  }
  if (counts_whole_job(request) && request.hardware && request.memory_limit() > 0)
    advice.longest_length = longest_length(request, costs, is_within_limit ? request.length : 0);
  thin_out_candidates(advice);
  return advice;
}

std::vector<std::string> memory_warnings(const AdviceRequest& request, const Advice& advice) {
  if (!advice.best || !request.model.size) return {};
  const Candidate& best = *advice.best;
  std::vector<std::string> warnings;
  if (const double bytes = host_memory_bytes(request, best); bytes > kUsualHostBytesPerGpu) {
    warnings.push_back(text(
        "only GPU memory was judged, but offloading also needs {} of host memory for each GPU, "
        "which is more than most nodes have",
        bytes_text(bytes)));
  }
  if (request.reserved_bytes) {
    const JobMemory estimate = job_memory(request, best);
    const double state = estimate[MemoryItem::weights] + estimate[MemoryItem::gradients] +
                         estimate[MemoryItem::optimizer_state];
    if (state > *request.reserved_bytes) {
      warnings.push_back(
          text("the fit rests on --reserved-memory {}, but the model's weights and their state are "
               "estimated at {} a GPU",
               bytes_text(*request.reserved_bytes), bytes_text(state)));
    }
  }
  return warnings;
}

GridCell grid_cell_for(const AdviceRequest& request, AttentionCosts& costs) {
  GridCell cell{.gpus = request.gpus, .length = request.length};
  const std::vector<Candidate> hopeful = ranked_candidates(request, costs, SearchScope::may_fit);
  if (const Candidate* best = choose_best(request, hopeful).best) {
    cell.best = *best;
    return cell;
  }
  const std::vector<Candidate> all = ranked_candidates(request, costs, SearchScope::all);
  if (const Candidate* closest = closest_to_fitting(all)) cell.closest = *closest;
  return cell;
}

}  // namespace ringbench
