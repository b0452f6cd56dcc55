#include "tool/advise/candidates.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <thread>

#include "kernels/attention.hpp"
#include "tool/advise/candidate_cost.hpp"
#include "tool/advise/frameworks.hpp"
#include "tool/base/parallel_for.hpp"
#include "tool/base/text.hpp"
#include "tool/plan/algorithms.hpp"

namespace ringbench {
namespace {

// Returns the sizes that leave no GPU idle, and the powers of two, which the heuristic may name.
// Making a plan takes time in proportion to the square of its ranks, so large divisors are skipped.
std::vector<int> sizes_to_try(const AdviceRequest& request) {
  constexpr int kLargestDivisor = 1024;
  const int64_t available = ranks_available(request);
  std::vector<int> sizes;
  for (int size = 1; size <= std::min(available, kMaxRanks); ++size) {
    const bool is_small_divisor = size <= kLargestDivisor && available % size == 0;
    const bool is_power_of_two = std::has_single_bit(static_cast<unsigned>(size));
    if (is_small_divisor || is_power_of_two || size == available) sizes.push_back(size);
  }
  return sizes;
}

bool suits_phase(const Algorithm& algorithm, ModelPhase phase) {
  switch (phase) {
    case ModelPhase::train:
    case ModelPhase::prefill:
      return algorithm.kind == Algorithm::Kind::prefill;
    case ModelPhase::decode:
      return algorithm.kind == Algorithm::Kind::decode;
  }
  return false;
}

// An algorithm that takes --ulysses-size has a candidate for each divisor of the size.
void add_candidates(const Algorithm& algorithm, int size, std::vector<CostedCandidate>& all) {
  const Candidate plain{.algorithm = std::string(algorithm.name), .ranks = size};
  if (algorithm.default_group_size == nullptr) {
    all.push_back({.candidate = plain});
    return;
  }
  for (int group = 1; group <= size; ++group) {
    if (size % group != 0) continue;
    Candidate candidate = plain;
    candidate.ulysses_size = group;
    if (size > 1 && group == 1) candidate.same_as = algorithm.same_as_without_groups;
    if (size > 1 && group == size) candidate.same_as = algorithm.same_as_with_one_group;
    all.push_back({.candidate = std::move(candidate)});
  }
}

// The list is in order of size, and begins with size 1.
std::vector<CostedCandidate> list_candidates(const AdviceRequest& request) {
  std::vector<CostedCandidate> all;
  for (const int size : sizes_to_try(request)) {
    for (const Algorithm& algorithm : algorithms()) {
      if (suits_phase(algorithm, request.phase)) add_candidates(algorithm, size, all);
    }
  }
  return all;
}

std::optional<std::string> why_not_plannable(const AdviceRequest& request,
                                             const Candidate& candidate) {
  // The last group has the window, if the model has one.
  Case c = layer_groups(request, candidate).back().c;
  if (auto reason = why_framework_cannot_run(request, c)) return reason;
  if (ulysses_group(c) > c.heads)
    return text("Ulysses needs a head for each rank, and a GPU has {}", counted(c.heads, "head"));
  if (request.length > kMaxLength)
    return text("plans are for at most {} tokens", abbreviated(kMaxLength));
  if (request.batch * request.length > kMaxTokens)
    return text("plans are for at most {} tokens in a batch", grouped(kMaxTokens));
  // Only the kernels limit the dims. A plan can be costed for any.
  c.head_dim = c.value_dim = kMaxHeadDim;
  return why_unsupported(c);
}

// The candidate has been costed.
std::optional<std::string> why_not_feasible(const AdviceRequest& request,
                                            const Candidate& candidate) {
  const double room = request.memory_bytes - request.reserved_bytes;
  if (request.memory_bytes > 0 && candidate.memory->total() > room) {
    return text("attention needs {} of memory, and {} is left for it",
                bytes_text(candidate.memory->total()), bytes_text(room));
  }
  if (candidate.predicted_ms) return {};
  if (request.hardware) return "it was not measured, and the profile has no links";
  return "it was not measured, and no --hardware was given to model it";
}

void cost_or_rule_out(const AdviceRequest& request, CostedCandidate& costed) {
  Candidate& candidate = costed.candidate;
  std::optional<std::string> reason = why_not_plannable(request, candidate);
  if (!reason) {
    fill_in_costs(request, costed);
    reason = why_not_feasible(request, candidate);
  }
  candidate.feasible = !reason;
  candidate.reason = reason.value_or("");
}

// The largest sizes take longest, so they start first and the threads finish together.
void cost_in_parallel(const AdviceRequest& request, std::vector<CostedCandidate>& all) {
  constexpr int kMostThreads = 4;
  const int threads =
      std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, kMostThreads);
  const int64_t count = std::ssize(all);
  ParallelFor(threads).run(count,
                           [&](int64_t i) { cost_or_rule_out(request, all[count - 1 - i]); });
}

// On one rank every algorithm has the same plan, so one candidate is listed for them all. This
// returns it, and marks the others as the same. It prefers a measured time, and then a short one.
const CostedCandidate& choose_one_rank_candidate(std::vector<CostedCandidate>& all) {
  const auto preference = [](const CostedCandidate& costed) {
    const Candidate& c = costed.candidate;
    return std::tuple(c.ranks == 1, c.predicted_ms.has_value(), has_measured_time(c),
                      -c.predicted_ms.value_or(0));
  };
  const CostedCandidate& chosen = *std::ranges::max_element(all, {}, preference);
  for (CostedCandidate& other : all) {
    if (other.candidate.ranks == 1 && &other != &chosen)
      other.candidate.same_as = chosen.candidate.algorithm;
  }
  return chosen;
}

// Returns the largest loss of time, or `kernel` if none is above a tenth of the whole. A sweep's
// breakdown uses the same share.
Bound modelled_bound(const ModelledTime& time, const ModelledTime& one_rank, int ranks) {
  constexpr double kNotableShare = 0.1;
  struct Loss {
    Bound bound;
    double seconds;
  };
  const Loss losses[] = {
      {.bound = Bound::kernel, .seconds = kNotableShare * time.total()},
      {.bound = Bound::imbalance, .seconds = time.pairs - one_rank.pairs / ranks},
      {.bound = Bound::link, .seconds = time.link},
      {.bound = Bound::copies, .seconds = time.copies},
      {.bound = Bound::overhead, .seconds = time.overhead}};
  return std::ranges::max_element(losses, {}, &Loss::seconds)->bound;
}

void fill_in_efficiency_and_bound(CostedCandidate& costed, const CostedCandidate& one_rank) {
  Candidate& candidate = costed.candidate;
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

std::vector<Candidate> in_order_of_time(const std::vector<CostedCandidate>& all) {
  std::multimap<double, const Candidate*> by_time;  // It keeps equal times in their order.
  for (const CostedCandidate& costed : all) {
    const Candidate& c = costed.candidate;
    by_time.emplace(c.feasible ? *c.predicted_ms : INFINITY, &c);
  }
  std::vector<Candidate> ranked;
  ranked.reserve(all.size());
  for (const auto& [time, candidate] : by_time) ranked.push_back(*candidate);
  return ranked;
}

}  // namespace

std::vector<Candidate> ranked_candidates(const AdviceRequest& request) {
  std::vector<CostedCandidate> all = list_candidates(request);
  cost_in_parallel(request, all);
  const CostedCandidate& one_rank = choose_one_rank_candidate(all);
  for (CostedCandidate& costed : all) fill_in_efficiency_and_bound(costed, one_rank);
  return in_order_of_time(all);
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
