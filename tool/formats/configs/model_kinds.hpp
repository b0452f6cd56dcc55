// Reads as much of a model's config as a case can say: the kinds of its attention layers.
#pragma once

#include "tool/formats/configs/model_config.hpp"

namespace ringbench {

// This is what all of a model's layers do to their scores.
struct ScoreRules {
  std::optional<double> scale;    // If it is unset, the scale is 1/sqrt(head dim).
  double scale_factor = 1;        // It multiplies either.
  bool divides_by_layer = false;  // The scale is yet to be divided by N + 1 for layer N.
  double softcap = 0;
  bool alibi = false;
};

// These layers differ in nothing that a case has.
struct AttentionKind {
  LayerGroup shape;  // It has no count, and nothing of sparse attention or of a shared cache.
  bool sinks = false;
  std::vector<int64_t> layers;  // They count from 0. It is empty if the layers could not be read.
};

struct ModelAttention {
  std::vector<AttentionKind> kinds;  // There is at least one, and the one of most layers is first.
  ScoreRules scores;
  bool causal = true;
  bool has_fp8_cache = false;
  std::vector<std::string> notes;  // They say what was assumed, and what no case can say.
};

// The heads that read the cache itself. In latent attention the projections that would expand it
// are absorbed by the queries and the output, so all the heads share one vector.
LayerGroup absorbed_shape(LayerGroup shape);

// Opens a model as load_model does, but needs only the heads and their dims. If the layers cannot
// be read, there is one kind, and a note gives the reason.
ModelAttention load_model_attention(const std::string& name_or_path, const ModelFlags& flags);

}  // namespace ringbench
