// This holds what the user asks `advise`, and turns it into the cases that the cost model plans.
#pragma once

#include "tool/problem/hardware.hpp"

namespace ringbench {

struct Framework;

struct AdviceRequest {
  int64_t gpus = 1;
  int64_t length = 0;
  ModelPhase phase = ModelPhase::train;
  Model model;
  int64_t batch = 1;
  DType dtype = DType::bf16;
  Mask mask = Mask::causal;
  bool recompute = false;  // The backward pass repeats each layer's forward pass, so none is saved.

  int64_t tensor_parallel = 1;
  const Framework* framework = nullptr;  // Null allows every algorithm.

  std::optional<Hardware> hardware;  // Without it, only measured cases have a time.
  int64_t gpus_per_node = 1;
  double memory_bytes = 0;  // This is one GPU's memory, or 0 if that is unknown.
  double reserved_bytes = 0;
  std::vector<Result> measured;  // Each has a timing.

  double min_efficiency = 0;
};

// A group is all of a model's full layers, or all of its sliding ones.
struct LayerGroup {
  Case c;  // This is one of the layers, with the heads that tensor parallelism leaves a GPU.
  int64_t count = 1;
  bool sliding = false;
  double flop_scale = 1;  // The kernel does this many times the arithmetic that c's dims imply.
};

// Usually a sequence-parallel rank is a whole tensor-parallel group of GPUs. This returns true if
// the sequence is instead split among the GPUs of one such group.
bool splits_within_tensor_group(const AdviceRequest& request);

// Returns the largest sequence-parallel size that the GPUs allow.
int64_t ranks_available(const AdviceRequest& request);

// Returns how many ranks of one sequence-parallel group share a node.
int ranks_per_node(const AdviceRequest& request);

// Returns the full layers and then the sliding ones. A group with no layers is left out.
std::vector<LayerGroup> layer_groups(const AdviceRequest& request, const Candidate& candidate);

}  // namespace ringbench
