// What `advise` is asked, and the cases that follow from it.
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
  bool recompute = false;  // a layer's forward pass is repeated, so the others save nothing

  int64_t tensor_parallel = 1;
  const Framework* framework = nullptr;

  std::optional<Hardware> hardware;  // without it, only measured cases have a time
  int64_t gpus_per_node = 1;
  double memory_bytes = 0;  // 0 if unknown
  double reserved_bytes = 0;
  std::vector<Result> measured;

  double min_efficiency = 0;
};

// The layers of one kind, as one GPU of a tensor-parallel group sees them.
struct Layers {
  Case c;
  int64_t count = 1;
  bool sliding = false;
  double flop_scale = 1;
};

// Whether the ranks are the tensor-parallel GPUs themselves, rather than groups of them.
bool splits_within_tensor_group(const AdviceRequest& request);

int64_t ranks_available(const AdviceRequest& request);
int ranks_per_node(const AdviceRequest& request);

// The full layers and the sliding ones, whichever the model has.
std::vector<Layers> layers_of(const AdviceRequest& request, const Candidate& candidate);

}  // namespace ringbench
