// Puts into words which of a model's layers each case stands for.
#pragma once

#include "tool/cli/model_cases.hpp"

namespace ringbench {

// The word for a kind of layer that --model-layer takes, and all such words.
std::string_view layer_kind_word(const LayerGroup& shape);
std::vector<std::string> layer_kind_words();

// An example is "sliding in 4 layers (0-2, 4) and full in 1 layer (3)".
std::string kinds_text(const std::vector<AttentionKind>& kinds);

// There is a note for each kind of case. It names its lengths unless it holds at all of them.
std::vector<std::string> notes_on_layers(const std::vector<LayersCase>& cases);

}  // namespace ringbench
