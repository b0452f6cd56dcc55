// This reads --model for `advise`, and applies the flags that override parts of it.
#pragma once

#include "tool/cli/options.hpp"
#include "tool/formats/configs/model_config.hpp"

namespace ringbench {

// Returns --model, or one layer of `fallback` if that was not given, with the flags laid over it.
ModelConfig model_for_advice(const Options& options, ModelPhase phase, const LayerGroup& fallback);

}  // namespace ringbench
