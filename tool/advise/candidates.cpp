#include "tool/advise/candidates.hpp"

#include <algorithm>

#include <bit>
#include <cmath>
#include <thread>

#include "kernels/attention.hpp"
#include "tool/advise/costing.hpp"
#include "tool/advise/frameworks.hpp"
#include "tool/base/parallel_for.hpp"
#include "tool/base/text.hpp"
#include "tool/plan/algorithms.hpp"

namespace ringbench {
namespace {

// The share of the time from which a loss is what bounds it, as in a sweep's breakdown.
constexpr double kNotable = 0.1;
constexpr int kMostThreads = 4;

// Those that leave no GPU idle, and those that the heuristic may name. A plan takes time to make in
// proportion to the square of its ranks, so the largest are few.
std::vector<int> sizes_for(const AdviceRequest& request) {
  constexpr int kLargestDivisor = 1024;
  const int64_t available = ranks_available(request);
  std::vector<int> sizes;
  for (int size = 1; size <= std::min(available, kMaxRanks); ++size) {
    const bool fills = size <= kLargestDivisor ? available % size == 0 : size == available;
    if (fills || std::has_single_bit(static_cast<unsigned>(size))) sizes.push_back(size);
  }
  return sizes;
}

std::vector<Candidate> all_candidates(const AdviceRequest& request) {
  using enum Algorithm::Kind;
  std::vector<Candidate> all;
  for (const int size : sizes_for(request)) {
    for (const Algorithm& algorithm : algorithms()) {
      if (algorithm.kind != (request.phase == ModelPhase::decode ? decode : prefill)) continue;
      const Candidate plain{std::string(algorithm.name), size};
      if (algorithm.default_group_size == nullptr) {
        all.push_back(plain);
        continue;
      }
      for (int group = 1; group <= size; ++group) {
        if (size % group != 0) continue;
        Candidate& grouped = all.emplace_back(plain);
        grouped.ulysses_size = group;
        if (size > 1 && group == 1) grouped.same_as = "zigzag";
        if (size > 1 && group == size) grouped.same_as = "ulysses";
      }
    }
  }
  return all;
}

std::optional<std::string> obstacle_to(const AdviceRequest& request, const Candidate& candidate) {
  Case c = layers_of(request, candidate).back().c;
  if (auto objection = objection_to(request, c)) return objection;
  if (ulysses_group(c) > c.heads)
    return text("Ulysses needs a head for each rank, and a GPU has {}", counted(c.heads, "head"));
  if (request.length > kMaxLength)
    return text("plans are for at most {} tokens", abbreviated(kMaxLength));
  if (request.batch * request.length > kMaxTokens)
    return text("plans are for at most {} tokens in a batch", grouped(kMaxTokens));
  c.head_dim = c.value_dim = kMaxHeadDim;  // that limit is the kernels', not the plans'
  return why_unsupported(c);
}

std::string shortcoming(const AdviceRequest& request, const Candidate& candidate) {
  const double room = request.memory_bytes - request.reserved_bytes;
  if (request.memory_bytes > 0 && candidate.memory->total() > room) {
    return text("attention needs {} of memory, and {} is left for it",
                bytes_text(candidate.memory->total()), bytes_text(room));
  }
  if (candidate.predicted_ms) return "";
  return request.hardware ? "it was not measured, and the profile has no links"
                          : "it was not measured, and no --hardware was given to model it";
}

void examine(const AdviceRequest& request, Costed& costed) {
  Candidate& candidate = costed.candidate;
  candidate.reason = obstacle_to(request, candidate).value_or("");
  if (!candidate.reason.empty()) return;
  cost(request, costed);
  candidate.reason = shortcoming(request, candidate);
  candidate.feasible = candidate.reason.empty();
}

// On one rank all plans are the same. One that was measured stands for the others, if any was.
const Costed* settle_one_rank(std::vector<Costed>& all) {
  const auto merit = [](const Costed& costed) {
    const Candidate& c = costed.candidate;
    return std::tuple(c.ranks == 1, c.predicted_ms.has_value(), c.source != TimeSource::modelled,
                      -c.predicted_ms.value_or(0));
  };
  const Costed& chosen = *std::ranges::max_element(all, {}, merit);
  for (Costed& other : all) {
    if (other.candidate.ranks == 1 && &other != &chosen)
      other.candidate.same_as = chosen.candidate.algorithm;
  }
  return &chosen;
}

Bound bound_of(const Seconds& time, const Seconds& alone, int ranks) {
  const std::pair<double, Bound> losses[] = {{kNotable * time.total(), Bound::kernel},
                                             {time.pairs - alone.pairs / ranks, Bound::imbalance},
                                             {time.link, Bound::link},
                                             {time.copies, Bound::copies},
                                             {time.overhead, Bound::overhead}};
  return std::ranges::max_element(losses, {}, [](const auto& loss) { return loss.first; })->second;
}

// A modelled time is held against a modelled one, since a measured one may be another kernel's.
void compare_with_one_rank(Costed& costed, const Costed& alone) {
  Candidate& candidate = costed.candidate;
  if (!candidate.predicted_ms || !alone.candidate.predicted_ms) return;
  const bool modelled = candidate.source == TimeSource::modelled;
  const double alone_ms = modelled ? alone.modelled->total() * 1e3 : *alone.candidate.predicted_ms;
  candidate.efficiency = alone_ms / (candidate.ranks * *candidate.predicted_ms);
  candidate.bound = modelled ? bound_of(*costed.modelled, *alone.modelled, candidate.ranks)
                             : costed.measured_bound;
}

}  // namespace

std::vector<Candidate> candidates_for(const AdviceRequest& request) {
  std::vector<Costed> all;
  for (Candidate& listed : all_candidates(request)) all.push_back({std::move(listed)});
  const int threads =
      std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, kMostThreads);
  ParallelFor(threads).run(std::ssize(all),
                           [&](int64_t i) { examine(request, all.rbegin()[i]); });  // largest first
  const Costed alone = *settle_one_rank(all);
  std::multimap<double, Candidate> by_time;  // which keeps equals in their order
  for (Costed& costed : all) {
    compare_with_one_rank(costed, alone);
    const Candidate& c = costed.candidate;
    by_time.emplace(c.feasible ? *c.predicted_ms : INFINITY, c);
  }
  std::vector<Candidate> ranked;
  ranked.reserve(all.size());
  for (auto& [time, candidate] : by_time) ranked.push_back(std::move(candidate));
  return ranked;
}

}  // namespace ringbench
