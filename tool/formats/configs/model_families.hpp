// Holds what a model's Python class knows and its config does not say.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace ringbench {

// This says how much of a family the reader understands.
enum class FamilySupport {
  unlisted,  // Its keys are read as Llama's are, and the user is told so.
  whole,
  attention_only,  // Its parameters are not counted.
  none,            // Its layers are not attention of a kind that can be costed.
};

struct ModelFamily {
  std::string_view types;  // These values of model_type are separated by spaces.
  FamilySupport support = FamilySupport::whole;

  // A saved config may leave out a value that equals its class's default. A 0 means that the family
  // has no default of its own, so the usual rule holds.
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_dim = 0;
  int64_t vocabulary = 0;
  int64_t mlp_ratio = 0;     // This is the MLP's width over the hidden size.
  int64_t block_size = 0;    // Only a family that is causal by blocks has one.
  int64_t query_scalar = 0;  // Scores are divided by its root, in place of the head dim's.
  bool multi_query = false;
  bool ties_output = false;

  // The last of every so many layers has full attention, and the others a window. With 0, every
  // layer has the window.
  std::optional<int64_t> full_period;

  bool gated_mlp = true;
  bool learns_positions = false;
  bool gates_output = false;
  bool has_sinks = false;
  bool is_encoder = false;
};

ModelFamily model_family(std::string_view type);

// The first have a softmax scale of 1, and the second have ALiBi unless the config turns it off.
bool family_does_not_scale_scores(std::string_view type);
bool family_has_alibi(std::string_view type);

// These change what a layer saves for its backward pass.
bool family_has_qk_norm(std::string_view type);
int64_t family_norms_per_layer(std::string_view type);

}  // namespace ringbench
