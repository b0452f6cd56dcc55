// Declares the steps of reading a model's config, each of which has a file of its own.
#pragma once

#include "tool/formats/configs/config_keys.hpp"
#include "tool/formats/configs/model_families.hpp"
#include "tool/formats/configs/model_kinds.hpp"
#include "tool/formats/configs/named_file.hpp"

namespace ringbench {

// The product of any two of these fits in 64 bits.
constexpr CountRange kHeadCounts{.most = kMaxHeads};
constexpr CountRange kModelDims{.most = kMaxModelDim};
constexpr CountRange kLayerCounts{.most = kMaxLayers};
constexpr CountRange kLayerNumbers{.least = 0, .most = kMaxLayers};
constexpr CountRange kModelWidths{.most = kMaxHeads * kMaxModelDim};
constexpr CountRange kModelWidthsOrZero{.least = 0, .most = kModelWidths.most};
constexpr CountRange kZeroOrOne{.least = 0, .most = 1};

// This is what the steps share.
struct ModelReading {
  const ConfigKeys& keys;
  const ModelFlags& flags;
  std::string type;  // It is Model's `family`.
  ModelFamily family;
  std::vector<std::string> notes;
  std::set<std::string_view> keys_from_flags;  // It is ModelConfig's.
  std::string why_no_size;  // It is empty for as long as the parameters can be counted.

  // The first reason is the one that the user sees.
  void give_up_size(std::string reason);
  void lacks(std::string_view key);

  // Reads a width that the size depends on. If the key is absent, it gives that up and returns 0.
  int64_t needed(ConfigKeys::Names names);
};

enum class LayerKind {
  full,
  sliding,
  chunked,
  recurrent,
  hybrid,   // Full attention and a recurrence stand side by side.
  mlp,      // The layer is an MLP alone.
  experts,  // The layer is a mixture of experts alone.
};

struct LayerKinds {
  std::vector<LayerKind> kinds;  // There is one for each layer.
  int64_t window = 0;
  int64_t chunk = 0;
};

// model_config.cpp: the file or the preset, and what holds for the whole model.
NamedFile model_file(const std::string& name_or_path);
ModelReading start_reading(const ConfigKeys& keys, const ModelFlags& flags);
bool is_diffusion_model(const ConfigKeys& keys);
bool is_causal_model(const ModelReading& reading);
void require_attention_layer(const ConfigKeys& keys, const std::vector<ModelLayer>& layers);

// model_heads.cpp: the shape of the attention that layers have unless a key sets them apart.
LayerGroup read_heads(ModelReading& reading);
std::optional<int64_t> stated_hidden_dim(const ConfigKeys& keys);

// model_layers.cpp: which layers attend to everything, which to a window or a chunk, and which
// not at all.
LayerKinds read_layer_kinds(ModelReading& reading);
bool is_bidirectional_gemma(const ConfigKeys& keys);
std::optional<int64_t> stated_layers(const ConfigKeys& keys);

// model_attention.cpp: each layer's own attention.
std::vector<ModelLayer> read_attention(ModelReading& reading, const LayerGroup& usual,
                                       const LayerKinds& kinds);

// model_blocks.cpp: the layers that a search has made all different, and `block_configs` lists.
void read_blocks(ModelReading& reading, int64_t hidden_dim, std::vector<ModelLayer>& layers);
std::optional<int64_t> usual_kv_heads_of_blocks(const ConfigKeys& keys, int64_t heads);

// model_recurrence.cpp: it returns nothing if the keys describe no recurrence that it knows.
std::optional<Recurrence> read_recurrence(ModelReading& reading, const LayerGroup& usual,
                                          int64_t hidden_dim);

// model_trunk.cpp: the embeddings, and the form of attention's projections.
Trunk read_trunk(ModelReading& reading, std::vector<ModelLayer>& layers);

// model_mlp.cpp: each layer's MLP and experts.
void read_mlps(ModelReading& reading, const LayerKinds& kinds, Trunk& trunk,
               std::vector<ModelLayer>& layers);

// model_diffusion.cpp: it stands in for read_trunk and read_mlps, and may add layers.
Trunk read_diffusion_transformer(ModelReading& reading, const LayerGroup& usual,
                                 std::vector<ModelLayer>& layers);
void add_single_stream_layers(const ConfigKeys& keys, const LayerGroup& usual,
                              std::vector<ModelLayer>& layers);

// model_scores.cpp: what is done to the scores before the softmax.
ScoreRules read_score_rules(ModelReading& reading, const LayerGroup& usual);
bool has_sinks(const ModelReading& reading, const LayerGroup& shape);

// model_cache.cpp: whether the checkpoint asks for an fp8 KV cache.
bool read_fp8_cache(ModelReading& reading);

// model_quantization.cpp: the formats of the weights.
void read_quantization(ModelReading& reading, const Architecture& architecture, Model& model);

// model_unknown_keys.cpp: both refuse a key that no step has read, unless its value is off. The
// first passes over keys that are known to be harmless. Unless a key's name shows that it changes
// the layers, it also passes over text, and if it is lenient over any value.
void refuse_unknown_keys(const ConfigKeys& keys, bool lenient);
void refuse_unread_keys(const ConfigKeys& keys);

}  // namespace ringbench
