// This costs the attention of many candidates. Those that differ only in their pipeline and data
// sizes have the same attention, as do those of several searches, so each is costed once.
#pragma once

#include <map>
#include <span>
#include <tuple>

#include "tool/advise/attention/candidate_cost.hpp"

namespace ringbench {

// The requests that it is given may differ only in their GPU count, length, documents and options.
class AttentionCosts {
 public:
  // Gives each candidate its attention's memory, time, efficiency and bound, or else a `reason`.
  void fill_in(const AdviceRequest& request, std::span<Candidate* const> candidates);

  // Returns only the memory, which is quicker. There is none if the candidate has no plan.
  const std::optional<MemoryUse>& memory_of(const AdviceRequest& request,
                                            const Candidate& candidate);

 private:
  // This is what attention's cost depends on, among the things that may differ.
  struct Key {
    int ranks = 1;
    int64_t tensor_parallel = 1;
    int64_t ulysses_size = 0;
    int64_t length = 0;
    size_t documents = 0;
    int64_t batch = 1;
    bool recompute = false;
    DType kv_dtype = DType::bf16;
    std::string algorithm;

    auto operator<=>(const Key&) const = default;
  };

  static Key key_of(const AdviceRequest& request, const Candidate& candidate);
  void cost_the_new(const AdviceRequest& request, AttendedPairs& pairs,
                    std::span<Candidate* const> candidates);
  const CostedCandidate& one_rank_cost(const AdviceRequest& request, AttendedPairs& pairs,
                                       int64_t tensor_parallel);

  std::map<Key, CostedCandidate> costs_;
  std::map<Key, std::optional<MemoryUse>> memories_;
};

// On one rank every algorithm has the same plan, so the candidate with the greatest preference
// stands for them all. That is one that the framework has, then a measured time, and then a short
// one.
std::tuple<bool, bool, bool, double> one_rank_preference(const AdviceRequest& request,
                                                         const Candidate& c);

// Returns whether any of the candidate's time comes from a measurement.
bool has_measured_time(const Candidate& candidate);

}  // namespace ringbench
