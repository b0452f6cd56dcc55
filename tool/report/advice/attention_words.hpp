// This words the masks, the keys and the queries of the attention that the advisor was asked about.
#pragma once

#include "tool/problem/advice/advice.hpp"

namespace ringbench {

// "36 in chunks of 8,192". It counts layers, and is empty if none has more than a causal mask.
std::string layer_masks_text(const Model& model);

// Returns a phrase such as "fp8 keys and values" for each thing that is not as usual.
std::vector<std::string> keys_and_queries_phrases(const Advice& advice);

// "for the chunked layers, add --chunk 8192". It says how the sweep of a model's full layers
// becomes that of its local ones, and is empty if it has none.
std::string local_layers_sweep_text(const Model& model, ModelPhase phase);

}  // namespace ringbench
