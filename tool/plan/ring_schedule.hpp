// The ring schedule works for any way of sharding. Queries stay, and key blocks pass from each rank
// to the next, no further than the last rank that needs them.
#pragma once

#include "tool/plan/plan.hpp"

namespace ringbench {

// Who holds what. Rank r passes blocks to rank r + stride, so there are `stride` rings side by
// side, which hold the same tokens.
struct RingSharding {
  std::function<Shard(int rank)> queries;
  std::function<Shard(int rank)> keys;
  std::function<Tensors(int rank)> tensors;  // the ranks of one ring have the same heads
  Packing packing = Packing::separate;
  int stride = 1;
};

struct Passes {
  Phase forward;
  Phase backward;
};

Passes ring_passes(const Case& c, const Visibility& visibility, RingSharding ring_sharding);

// Gives `plan` the steps of the forward pass and, if the case has one, of the backward pass.
Plan add_ring_schedule(const Case& c, Plan plan);

}  // namespace ringbench
