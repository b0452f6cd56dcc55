// This holds what the user asks `advise` about one GPU count and one length.
#pragma once

#include "tool/problem/advice/advice.hpp"
#include "tool/problem/hardware.hpp"

namespace ringbench {

struct Framework;

// The job model counts adapters of this rank, and the printed settings ask for it.
inline constexpr int kLoraRank = 16;

struct AdviceRequest {
  int64_t gpus = 1;
  int64_t length = 0;
  ModelPhase phase = ModelPhase::train;
  Model model;
  bool layers_are_known = false;  // Otherwise the model has one layer, for want of a number.
  DType dtype = DType::bf16;
  Mask mask = Mask::causal;
  // The sequence is these documents, packed end to end. They add up to `length`, if there are any.
  // Decode has none.
  std::vector<int64_t> documents;
  JobOptions options;

  // A size that is absent is searched if the model's size is known, and is otherwise 1.
  std::optional<int64_t> tensor_parallel, pipeline_parallel, expert_parallel;
  std::optional<int64_t> sequence_parallel;  // It is always searched if it is absent.
  const Framework* framework = nullptr;      // Null allows every algorithm.

  std::optional<Hardware> hardware;  // Without it, only measured cases have a time.
  int64_t gpus_per_node = 1;
  double memory_bytes = 0;  // This is one GPU's memory, or 0 if that is unknown.
  // It stands for everything but attention, in place of the estimate.
  std::optional<double> reserved_bytes;
  std::vector<Result> measured;  // Each has a timing.

  Goal goal = Goal::latency;
  double min_efficiency = 0;

  double memory_limit() const { return memory_bytes * options.memory_utilization; }
};

// Returns false if the job trains, or is the forward pass of a framework that trains.
bool is_served(const AdviceRequest& request);

// Usually a sequence-parallel rank is a whole tensor-parallel group of GPUs. This returns true if
// the sequence is instead split among the GPUs of one such group.
bool splits_within_tensor_group(const AdviceRequest& request);

// Returns how many GPUs one data-parallel replica takes.
int64_t gpus_per_replica(const AdviceRequest& request, const Candidate& candidate);

// Returns the GPUs of one pipeline stage of a replica. In serving they share the routed experts.
int64_t gpus_per_stage(const AdviceRequest& request, const Candidate& candidate);

// Returns the tokens of one sequence that pass through the model in training or prefill.
int64_t new_tokens(const AdviceRequest& request);

// Returns true if the length is more than the model's config allows.
bool exceeds_context(const AdviceRequest& request);

// Returns how many ranks of one sequence-parallel group share a node. The GPUs are ordered by
// tensor, then sequence, then data, then pipeline rank.
int ranks_per_node(const AdviceRequest& request, const Candidate& candidate);

}  // namespace ringbench
