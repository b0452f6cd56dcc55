// Reads which of a model's layers attend to everything, which to a window, and which not at all.
#pragma once

#include "tool/formats/configs/config_keys.hpp"
#include "tool/formats/configs/model_config.hpp"

namespace ringbench {

// Sets the layers and the window of `config.model`.
void read_layers(const ConfigKeys& keys, const ModelFlags& flags, ModelConfig& config);

}  // namespace ringbench
