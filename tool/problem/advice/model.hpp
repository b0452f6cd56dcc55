// This describes a model to the advisor: the shape of its attention, as groups of like layers, and
// the size of the rest. Everything is the whole model's, before any parallelism.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tool/problem/advice/choices.hpp"
#include "tool/problem/case.hpp"

namespace ringbench {

// These layers have the same attention.
struct LayerGroup {
  int64_t count = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_dim = 0;
  int64_t value_dim = 0;

  // These are the flags of the same names, and 0 is off. A window has two sides if the model is not
  // causal.
  int64_t window = 0;
  int64_t chunk = 0;
  int64_t block_causal = 0;

  // Latent attention caches one vector of latent_dim + rotary_dim for each token, which all the
  // heads share. Both are 0 for ordinary attention.
  int64_t latent_dim = 0;
  int64_t rotary_dim = 0;
  bool keys_are_values = false;  // One vector of head_dim is cached, and serves as both.
  bool shares_cache = false;     // It reads an earlier layer's keys and values, and caches none.

  // Beside its window, the layer keeps one entry for each so many tokens of the whole sequence.
  int64_t compress_ratio = 0;
  // A query attends to at most this many keys or entries, which an indexer picks. The indexer
  // scores them all with `index_heads` heads, and caches one key of `index_dim` for each. Both are
  // 0 in a layer that takes an earlier layer's choice.
  int64_t selected_keys = 0;
  int64_t index_heads = 0;
  int64_t index_dim = 0;

  // Only the flags of the same names set these two. The first stands in place of `window`, which
  // then counts its keys up to the query's own, or is 0 if those have no bound.
  WindowSize window_size{};
  // V is the first `value_dim` columns of K. With a `latent_dim`, prefill too reads that vector.
  bool latent = false;

  bool has_latent_cache() const { return latent_dim > 0 || latent; }
  // A query sees only nearby keys.
  bool is_local() const { return window > 0 || chunk > 0; }
  // The most keys of a sequence that a causal query sees in its window and chunk, which are all
  // that a cache has to keep.
  int64_t local_keys(int64_t length) const;

  bool operator==(const LayerGroup&) const = default;
};

// These layers are alike in their attention and in all else. Each figure is of one layer, and is 0
// if the model's size is not known.
struct AlikeLayers {
  std::optional<size_t> group;  // This indexes Model::groups, if they have attention.
  bool has_experts = false;
  int64_t mlp_width = 0;  // Every token passes through it. It includes the shared experts.

  // These are the layer's parts of ModelSize's figures of the same names.
  double attention = 0;
  double dense_mlp = 0;
  double other = 0;
  double kv_projections = 0;  // This part of `attention` makes keys and values.
  double linear = 0;          // This part of `attention` belongs to linear attention.
  // Linear attention keeps this much state for each sequence, whatever its length.
  double state_bytes = 0;

  // Element i counts the layers of this kind among the model's first i.
  std::vector<int32_t> count_before{};

  int64_t count() const { return count_before.back(); }
  // Attention of any sort is one block, and the MLP another. Each has its norms and its residual.
  int blocks() const { return (attention > 0 ? 1 : 0) + (mlp_width > 0 || has_experts ? 1 : 0); }
  bool operator==(const AlikeLayers&) const = default;
};

// This is what memory and time depend on beside attention's shape.
struct ModelSize {
  int64_t hidden_dim = 0;
  int64_t vocabulary = 0;  // It is 0 for a model without logits, such as a diffusion transformer.
  // A token passes through an MLP of this width, as a mean over all the layers. In a mixture of
  // experts it is the sum over the shared experts and the chosen ones.
  double mlp_width = 0;
  bool gated_mlp = true;  // It has three matrices, and otherwise two.
  bool qk_norm = false;   // Queries and keys pass through norms of their own.
  int64_t norms_per_layer = 2;

  int64_t expert_layers = 0;
  int64_t experts = 0;  // Each of those layers has this many routed experts.
  int64_t experts_per_token = 0;
  int64_t expert_width = 0;

  // These count parameters, over all the layers.
  double embedding = 0;  // It includes any table for positions, or for each layer.
  double output = 0;     // It is 0 if the output layer is tied to the embedding.
  double attention = 0;  // These are the projections, and those of linear attention.
  double dense_mlp = 0;  // It includes the shared experts.
  double routed_experts = 0;
  // Every GPU holds these whole: norms, routers, indexers and projections down to a latent vector.
  double other = 0;
  double other_outside_layers = 0;  // This part of `other` includes the last norm.
  // This many of all the parameters work on one token. That leaves out the experts that it does not
  // choose, and tables that are only looked up.
  double active = 0;

  double parameters() const {
    return embedding + output + attention + dense_mlp + routed_experts + other;
  }
  bool operator==(const ModelSize&) const = default;
};

struct Model {
  std::string name;  // It names the preset or the file, and is empty if flags gave the shape.
  // The config's model_type in canonical spelling and without "-text", as in "gpt-oss".
  std::string family;

  // These are the largest group's.
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_dim = 0;
  int64_t value_dim = 0;
  int64_t latent_dim = 0;
  int64_t rotary_dim = 0;

  int64_t layers = 0;
  int64_t window = 0;          // It is 0 if there are no sliding layers.
  int64_t sliding_layers = 0;  // This many of `layers` have a window.
  int64_t chunk = 0;           // It is 0 if there are no chunked layers.
  int64_t chunked_layers = 0;  // This many of `layers` have a chunk, and no window.
  int64_t other_layers = 0;    // This many of `layers` have no attention, or linear attention.
  int64_t linear_layers = 0;  // This many of `other_layers` have linear attention or a state space.
  int64_t linear_heads = 0;   // These are those layers' key heads. It is 0 if they are not known.
  std::vector<LayerGroup> groups;  // They hold all but `other_layers`, with the largest first.
  std::vector<AlikeLayers> kinds;  // They hold all the layers, and say where each stands.

  bool causal = true;  // A model that is not causal has no KV cache, and does not decode.
  bool has_sinks = false;
  bool has_softcap = false;
  bool has_fp8_cache = false;  // Its quantization_config asks for an fp8 KV cache.
  int64_t context_length = 0;  // This is the longest that the config allows, or 0 if it is silent.

  std::optional<ModelSize> size;  // It is absent if the config or the flags give only attention.

  // These are from its quantization_config. `weights` is the format of the routed experts, or of
  // the MLPs if there are none, and the other parts may have a wider one.
  WeightFormat weights = WeightFormat::bf16;
  WeightFormat attention_weights = WeightFormat::bf16;
  WeightFormat dense_mlp_weights = WeightFormat::bf16;
  int64_t weight_block = 0;  // This many weights of a row share one scale. It is 0 if not stated.

  int64_t full_layers() const { return layers - sliding_layers - chunked_layers - other_layers; }
  bool operator==(const Model&) const = default;
};

// Returns how many bytes one layer of the group caches for a sequence of `length` tokens, on one
// GPU of `tensor_parallel`. A KV head is copied where there are fewer of them than GPUs.
double cached_bytes(const LayerGroup& group, int64_t length, int64_t tensor_parallel, DType format);

// Returns the whole model's KV cache for one sequence.
double kv_cache_bytes(const Model& model, int64_t length, DType format);

}  // namespace ringbench
