// Plans know only dense attention, and no latent attention in training. This says how a layer's
// work differs from its plan's, and applies that to the plan's buffers and steps.
#pragma once

#include "tool/plan/step.hpp"

namespace ringbench {

struct WorkScale {
  double pairs = 1;  // A query attends to this share of the keys that the case's mask shows it.
  // A token's key and value take this many times the case's bytes, when stored, sent or read.
  double key_bytes = 1;
  // The same for queries, results and their gradients. It is 0 if another plan already has them.
  double query_bytes = 1;
  bool weighs_values = true;  // An indexer only scores the keys.

  bool changes_bytes() const { return key_bytes != 1 || query_bytes != 1; }
  double bytes_in(const Buffer& buffer) const;
  bool operator==(const WorkScale&) const = default;
};

// Scales the bytes of the step's transfers and copies. Its views are then good only for counting.
void scale_bytes(const WorkScale& scale, Step& step);

}  // namespace ringbench
