#include <algorithm>
#include <nlohmann/json.hpp>

#include "tool/formats/configs/model_reading.hpp"

namespace ringbench {
namespace {

// A 0 changes nothing. A value dim that equals the head dim follows it.
struct HeadChanges {
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_dim = 0;
  int64_t value_dim = 0;

  void apply_to(LayerGroup& shape) const {
    if (heads > 0) shape.heads = heads;
    if (kv_heads > 0) shape.kv_heads = kv_heads;
    if (head_dim > 0 && shape.value_dim == shape.head_dim) shape.value_dim = head_dim;
    if (head_dim > 0) shape.head_dim = head_dim;
    if (value_dim > 0) shape.value_dim = value_dim;
  }
};

// Gemma 4's full layers and MiMo's sliding layers have heads of their own.
void read_heads_by_kind(const ModelReading& reading, std::vector<ModelLayer>& layers) {
  const ConfigKeys& keys = reading.keys;
  const bool k_eq_v = keys.is_on({"attention_k_eq_v"}).value_or(false);
  HeadChanges full{.kv_heads = keys.count({"num_global_key_value_heads"}, kHeadCounts).value_or(0),
                   .head_dim = keys.count({"global_head_dim"}, kModelDims).value_or(0)};
  if (keys.is_on({"attention_k_eq_v"}) == false) full.kv_heads = 0;
  const HeadChanges sliding{
      .heads = keys.count({"swa_num_attention_heads"}, kHeadCounts).value_or(0),
      .kv_heads = keys.count({"swa_num_key_value_heads"}, kHeadCounts).value_or(0),
      .head_dim = keys.count({"swa_head_dim"}, kModelDims).value_or(0),
      .value_dim = keys.count({"swa_v_head_dim"}, kModelDims).value_or(0)};
  for (ModelLayer& layer : layers) {
    if (!layer.attention) continue;
    LayerGroup& shape = *layer.attention;
    if (!shape.is_local()) {
      full.apply_to(shape);
      layer.values_reuse_key_projection = k_eq_v;
    } else {
      // Transformers' own class has no key for this.
      if (reading.type == "mimo-v2-flash") shape.kv_heads *= 2;
      sliding.apply_to(shape);
    }
  }
}

// Returns the list's count for each layer, or nothing unless it has one for each.
std::vector<int64_t> heads_in_list(const ConfigKeys& keys, ConfigKeys::Names names,
                                   int64_t layers) {
  const auto list = keys.find(names);
  if (!list || !list->value->is_array() || std::ssize(*list->value) != layers) return {};
  return keys.count_by_layer(names, kHeadCounts, layers);
}

void read_heads_by_layer(const ConfigKeys& keys, std::vector<ModelLayer>& layers) {
  const int64_t count = std::ssize(layers);
  std::vector<int64_t> heads =
      keys.count_by_layer({"num_attention_heads_per_layer"}, kHeadCounts, count);
  if (heads.empty()) heads = heads_in_list(keys, {"num_attention_heads"}, count);
  const std::vector<int64_t> kv_heads = heads_in_list(
      keys, {"num_key_value_heads_per_layer", "num_key_value_heads", "num_kv_heads"}, count);
  for (int64_t i = 0; i < count; ++i) {
    std::optional<LayerGroup>& shape = layers[i].attention;
    if (shape && !heads.empty()) shape->heads = heads[i];
    if (shape && !kv_heads.empty()) shape->kv_heads = kv_heads[i];
  }

  // This object's keys are the numbers of the layers that differ.
  const auto overrides = keys.find({"per_layer_config"});
  if (!overrides) return;
  for (const ConfigKeys::Entry& entry : keys.inside(*overrides).unread()) {
    const Json number = entry.key.substr(overrides->key.size() + 1);
    const int64_t i = keys.count_of({.key = overrides->key, .value = &number}, kLayerNumbers);
    const ConfigKeys own = keys.inside(entry);
    const HeadChanges changes{
        .heads = own.count({"num_attention_heads"}, kHeadCounts).value_or(0),
        .kv_heads = own.count({"num_key_value_heads"}, kHeadCounts).value_or(0),
        .head_dim = own.count({"head_dim"}, kModelDims).value_or(0)};
    refuse_unread_keys(own);
    if (i >= count) continue;
    if (std::optional<LayerGroup>& shape = layers[i].attention) changes.apply_to(*shape);
  }
}

void require_whole_head_groups(const ConfigKeys& keys, const std::vector<ModelLayer>& layers) {
  for (size_t i = 0; i < layers.size(); ++i) {
    const std::optional<LayerGroup>& shape = layers[i].attention;
    if (!shape || shape->heads % shape->kv_heads == 0) continue;
    refuse(
        "in layer {} of {}, num_key_value_heads {} does not divide num_attention_heads {}; give "
        "--kv-heads",
        i, keys.what(), shape->kv_heads, shape->heads);
  }
}

// The names in layer_types, with an empty one for each layer that it leaves out.
std::vector<std::string> layer_type_names(const ConfigKeys& keys, size_t layers) {
  std::vector<std::string> names;
  for (const ConfigKeys::Entry& item : keys.items({"layer_types"}))
    names.push_back(keys.word_of(item));
  names.resize(layers);
  return names;
}

// DeepSeek V4 gives a ratio for each layer, or one for each name in layer_types.
void read_compression(const ConfigKeys& keys, std::vector<ModelLayer>& layers) {
  std::vector<int64_t> ratios =
      keys.count_by_layer({"compress_ratios"}, kModelWidthsOrZero, std::ssize(layers));
  const auto rates = keys.find({"compress_rates"});
  if (ratios.empty()) {
    for (const std::string& name : layer_type_names(keys, layers.size())) {
      std::optional<int64_t> ratio = 0;
      if (name.find("compressed") != std::string::npos) {
        ratio = rates ? keys.inside(*rates).count({name}, kModelWidths) : std::nullopt;
      }
      if (!ratio) refuse("{} has no compress_rates for its {} layers", keys.what(), quote(name));
      ratios.push_back(*ratio);
    }
  }
  if (std::ranges::max(ratios) == 0) return;
  keys.pass_over({"qk_rope_head_dim"});
  for (size_t i = 0; i < layers.size(); ++i) {
    std::optional<LayerGroup>& shape = layers[i].attention;
    if (!shape) continue;
    if (shape->window == 0 && ratios[i] > 0)
      refuse("{} has compress_ratios, but no sliding_window beside them", keys.what());
    shape->compress_ratio = ratios[i];
    shape->keys_are_values = true;
  }
}

struct IndexerKeys {
  int64_t selected_keys = 0;
  int64_t heads = 0;
  int64_t dim = 0;
  std::vector<int64_t> is_in_layer;  // It is empty if the keys do not say.
};

int64_t indexer_count(const ConfigKeys& keys, std::string_view name, CountRange range) {
  if (const auto count = keys.count({name}, range)) return *count;
  refuse("{} has sparse attention, but no {}", keys.what(), keys.path(name));
}

// MiniMax picks blocks of keys, and DeepSeek single keys.
std::optional<IndexerKeys> indexer_keys(const ConfigKeys& keys, int64_t layers) {
  if (const auto entry = keys.find({"sparse_attention_config"})) {
    const ConfigKeys sparse = keys.inside(*entry);
    if (!sparse.is_on({"use_sparse_attention"}).value_or(true)) return {};
    IndexerKeys indexer{
        .selected_keys = indexer_count(sparse, "sparse_topk_blocks", kModelDims) *
                         indexer_count(sparse, "sparse_block_size", kModelDims),
        .heads = indexer_count(sparse, "sparse_num_index_heads", kHeadCounts),
        .dim = indexer_count(sparse, "sparse_index_dim", kModelDims),
        .is_in_layer = sparse.count_by_layer({"sparse_attention_freq"}, kZeroOrOne, layers)};
    sparse.pass_over({"sparse_disable_index_value", "sparse_init_block", "sparse_local_block",
                      "sparse_score_type"});
    refuse_unread_keys(sparse);
    return indexer;
  }

  IndexerKeys indexer;
  for (const std::string& name : layer_type_names(keys, layers)) {
    const bool sparse = name == "indexed-attention" || name.ends_with("sparse-attention");
    indexer.is_in_layer.push_back(static_cast<int64_t>(sparse));
  }
  const bool is_named = std::ranges::max(indexer.is_in_layer) > 0;
  if (keys.find({"index_topk_blocks"})) {
    keys.pass_over({"index_local_blocks"});
    indexer.selected_keys = indexer_count(keys, "index_topk_blocks", kModelDims) *
                            indexer_count(keys, "index_block_size", kModelDims);
  } else if (keys.find({"index_topk"}) || is_named) {
    indexer.selected_keys = indexer_count(keys, "index_topk", kModelWidths);
    if (!is_named) indexer.is_in_layer.clear();
  } else {
    return {};
  }
  indexer.heads = indexer_count(keys, "index_n_heads", kHeadCounts);
  indexer.dim = indexer_count(keys, "index_head_dim", kModelDims);
  return indexer;
}

void read_indexers(const ConfigKeys& keys, std::vector<ModelLayer>& layers) {
  const auto indexer = indexer_keys(keys, std::ssize(layers));
  if (!indexer) return;
  const std::vector<ConfigKeys::Entry> owners = keys.items({"indexer_types"});
  if (owners.size() >= layers.size())
    keys.pass_over({"index_topk_freq", "index_skip_topk_offset", "index_topk_pattern"});

  for (size_t i = 0; i < layers.size(); ++i) {
    std::optional<LayerGroup>& shape = layers[i].attention;
    if (!shape) continue;
    // Of compressed layers, only those that keep an entry for every four tokens pick among them.
    bool picks = !shape->keys_are_values || shape->compress_ratio == 4;
    if (!indexer->is_in_layer.empty()) picks = indexer->is_in_layer[i] == 1;
    if (!picks) continue;
    shape->selected_keys = indexer->selected_keys;

    // A shared indexer is an earlier layer's, whose choice this layer takes.
    const std::string owner = i < owners.size() ? keys.word_of(owners[i]) : "full";
    if (owner == "shared") continue;
    if (owner != "full") keys.expected(owners[i], "a list of full and shared");
    shape->index_heads = indexer->heads;
    shape->index_dim = indexer->dim;
  }
}

// The last layers of Gemma's small models read the keys and values of earlier ones.
void read_shared_caches(const ConfigKeys& keys, std::vector<ModelLayer>& layers) {
  const int64_t shared =
      keys.count({"num_kv_shared_layers"}, {.least = 0, .most = std::ssize(layers) - 1})
          .value_or(0);
  for (size_t i = layers.size() - shared; i < layers.size(); ++i) {
    if (std::optional<LayerGroup>& shape = layers[i].attention) shape->shares_cache = true;
  }
}

}  // namespace

std::vector<ModelLayer> read_attention(ModelReading& reading, const LayerGroup& usual,
                                       const LayerKinds& kinds) {
  LayerGroup sliding = usual;
  sliding.window = kinds.window;
  LayerGroup chunked = usual;
  chunked.chunk = kinds.chunk;
  std::vector<ModelLayer> layers;
  for (const LayerKind kind : kinds.kinds) {
    ModelLayer& layer = layers.emplace_back();
    if (kind == LayerKind::full || kind == LayerKind::hybrid) layer.attention = usual;
    if (kind == LayerKind::sliding) layer.attention = sliding;
    if (kind == LayerKind::chunked) layer.attention = chunked;
  }
  read_heads_by_kind(reading, layers);
  read_heads_by_layer(reading.keys, layers);
  if (!reading.flags.heads && !reading.flags.kv_heads)
    require_whole_head_groups(reading.keys, layers);
  read_compression(reading.keys, layers);
  read_indexers(reading.keys, layers);
  read_shared_caches(reading.keys, layers);
  return layers;
}

}  // namespace ringbench
