// --model, and the flags that override it.
#pragma once

#include "tool/cli/options.hpp"
#include "tool/formats/configs/model_config.hpp"

namespace ringbench {

// As the file has it. For a run, which needs only the heads.
std::optional<ModelConfig> model_for_run(const Options& options);

// With the flags laid over it, or over `otherwise` if there is no --model.
ModelConfig model_for_advice(const Options& options, const Model& otherwise);

// Refuses a flag that would write over `path`, which `flag` reads.
void protect_input(const Options& options, std::string_view flag, const std::string& path);

}  // namespace ringbench
