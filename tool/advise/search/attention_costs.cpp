#include "tool/advise/search/attention_costs.hpp"

#include <algorithm>

#include "tool/advise/frameworks/frameworks.hpp"
#include "tool/advise/search/layouts.hpp"
#include "tool/advise/search/search_threads.hpp"

namespace ringbench {
namespace {

void cost_or_rule_out(const AdviceRequest& request, AttendedPairs& pairs, CostedCandidate& costed) {
  Candidate& candidate = costed.candidate;
  candidate.reason = why_not_plannable(request, candidate).value_or("");
  if (!candidate.reason.empty()) return;
  fill_in_costs(request, pairs, costed);
  if (candidate.predicted_ms) return;
  candidate.reason = request.hardware
                         ? "it was not measured, and the profile has no links"
                         : "it was not measured, and no --hardware was given to model it";
}

void copy_attention_costs(const Candidate& from, Candidate& to) {
  to.reason = from.reason;
  to.predicted_ms = from.predicted_ms;
  to.full_layer_ms = from.full_layer_ms;
  to.sliding_layer_ms = from.sliding_layer_ms;
  to.group_ms = from.group_ms;
  to.source = from.source;
  to.kernel = from.kernel;
  to.memory = from.memory;
}

// Returns the largest loss of time, or `kernel` if none is above a tenth of the whole. A sweep's
// breakdown uses the same share.
Bound modelled_bound(const ModelledTime& time, const ModelledTime& one_rank, int ranks) {
  constexpr double kNotableShare = 0.1;
  struct LostTime {
    Bound bound;
    double seconds;
  };
  const LostTime losses[] = {
      {.bound = Bound::kernel, .seconds = kNotableShare * time.total()},
      {.bound = Bound::imbalance, .seconds = time.pairs - one_rank.pairs / ranks},
      {.bound = Bound::link, .seconds = time.link},
      {.bound = Bound::copies, .seconds = time.copies},
      {.bound = Bound::overhead, .seconds = time.overhead}};
  return std::ranges::max_element(losses, {}, &LostTime::seconds)->bound;
}

void fill_in_efficiency_and_bound(const CostedCandidate& costed, const CostedCandidate& one_rank,
                                  Candidate& candidate) {
  if (!candidate.predicted_ms || !one_rank.candidate.predicted_ms) return;
  const double all_ranks_ms = candidate.ranks * *candidate.predicted_ms;
  if (has_measured_time(candidate)) {
    candidate.efficiency = *one_rank.candidate.predicted_ms / all_ranks_ms;
    candidate.bound = costed.measured_bound;
  } else {
    // One rank's measured time may be another kernel's, so its modelled time is used.
    candidate.efficiency = one_rank.modelled->total() * 1e3 / all_ranks_ms;
    candidate.bound = modelled_bound(*costed.modelled, *one_rank.modelled, candidate.ranks);
  }
}

}  // namespace

AttentionCosts::Key AttentionCosts::key_of(const AdviceRequest& request,
                                           const Candidate& candidate) {
  Key key{.ranks = candidate.ranks,
          .tensor_parallel = candidate.tensor_parallel,
          .ulysses_size = candidate.ulysses_size,
          .length = request.length,
          .documents = request.documents.size(),
          .batch = request.options.batch,
          .recompute = request.options.recompute,
          .kv_dtype = request.options.kv_dtype,
          .algorithm = candidate.algorithm};
  // Two algorithms with the same plan have the same costs, unless one of them was measured.
  if (!candidate.same_as.empty() && request.measured.empty()) {
    key.algorithm = candidate.same_as;
    key.ulysses_size = 0;
  }
  return key;
}

void AttentionCosts::cost_the_new(const AdviceRequest& request, AttendedPairs& pairs,
                                  std::span<Candidate* const> candidates) {
  std::vector<CostedCandidate*> added;
  for (const Candidate* candidate : candidates) {
    const auto [entry, is_new] = costs_.try_emplace(key_of(request, *candidate));
    if (!is_new) continue;
    entry->second.candidate = *candidate;
    added.push_back(&entry->second);
  }
  if (added.empty()) return;
  // The largest sizes take longest, so they start first and the threads finish together.
  std::ranges::sort(added, std::greater{},
                    [](const CostedCandidate* costed) { return costed->candidate.ranks; });
  run_on_search_threads(std::ssize(added),
                        [&](int64_t i) { cost_or_rule_out(request, pairs, *added[i]); });
}

const CostedCandidate& AttentionCosts::one_rank_cost(const AdviceRequest& request,
                                                     AttendedPairs& pairs,
                                                     int64_t tensor_parallel) {
  std::vector<const CostedCandidate*> all;
  for (const Candidate& candidate :
       with_each_algorithm(request, {.tensor_parallel = tensor_parallel})) {
    if (!offers(request.framework, candidate.algorithm)) continue;
    const auto [entry, is_new] = costs_.try_emplace(key_of(request, candidate));
    if (is_new) {
      entry->second.candidate = candidate;
      cost_or_rule_out(request, pairs, entry->second);
    }
    all.push_back(&entry->second);
  }
  const auto preference = [&](const CostedCandidate* costed) {
    return one_rank_preference(request, costed->candidate);
  };
  return **std::ranges::max_element(all, {}, preference);
}

void AttentionCosts::fill_in(const AdviceRequest& request, std::span<Candidate* const> candidates) {
  AttendedPairs pairs(request.documents, request.options.query_documents);
  cost_the_new(request, pairs, candidates);
  std::map<int64_t, const CostedCandidate*> one_rank_by_tensor_size;
  for (Candidate* candidate : candidates) {
    const CostedCandidate*& one_rank = one_rank_by_tensor_size[candidate->tensor_parallel];
    if (one_rank == nullptr) one_rank = &one_rank_cost(request, pairs, candidate->tensor_parallel);
    const CostedCandidate& costed = costs_.at(key_of(request, *candidate));
    copy_attention_costs(costed.candidate, *candidate);
    fill_in_efficiency_and_bound(costed, *one_rank, *candidate);
  }
}

const std::optional<MemoryUse>& AttentionCosts::memory_of(const AdviceRequest& request,
                                                          const Candidate& candidate) {
  Key key = key_of(request, candidate);
  if (const auto costed = costs_.find(key); costed != costs_.end())
    return costed->second.candidate.memory;
  const auto [entry, is_new] = memories_.try_emplace(std::move(key));
  if (is_new && !why_not_plannable(request, candidate))
    entry->second = attention_memory(request, candidate);
  return entry->second;
}

std::tuple<bool, bool, bool, double> one_rank_preference(const AdviceRequest& request,
                                                         const Candidate& c) {
  return {offers(request.framework, c.algorithm), c.predicted_ms.has_value(), has_measured_time(c),
          -c.predicted_ms.value_or(0)};
}

bool has_measured_time(const Candidate& candidate) {
  if (!candidate.source) return false;
  switch (*candidate.source) {
    case TimeSource::modelled:
      return false;
    case TimeSource::partly_measured:
    case TimeSource::measured:
      return true;
  }
  return false;
}

}  // namespace ringbench
