#include "tool/formats/configs/model_kinds.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "tool/formats/configs/model_reading.hpp"

namespace ringbench {
namespace {

std::vector<ModelLayer> attention_of_each_layer(ModelReading& reading, const LayerGroup& usual) {
  std::vector<ModelLayer> layers = read_attention(reading, usual, read_layer_kinds(reading));
  if (is_diffusion_model(reading.keys)) add_single_stream_layers(reading.keys, usual, layers);
  if (reading.keys.find({"block_configs"}))
    read_blocks(reading, stated_hidden_dim(reading.keys).value_or(0), layers);
  require_attention_layer(reading.keys, layers);
  return layers;
}

// No case is longer than kMaxLength, so a wider window is none.
LayerGroup shape_for_cases(const LayerGroup& shape) {
  return {.heads = shape.heads,
          .kv_heads = shape.kv_heads,
          .head_dim = shape.head_dim,
          .value_dim = shape.value_dim,
          .window = shape.window <= kMaxLength ? shape.window : 0,
          .chunk = shape.chunk,
          .block_causal = shape.block_causal,
          .latent_dim = shape.latent_dim,
          .rotary_dim = shape.rotary_dim,
          .keys_are_values = shape.keys_are_values};
}

std::vector<AttentionKind> attention_kinds_of(const std::vector<ModelLayer>& layers) {
  std::vector<AttentionKind> kinds;
  for (int64_t i = 0; i < std::ssize(layers); ++i) {
    const std::optional<LayerGroup>& attention = layers[i].attention;
    if (!attention) continue;
    const LayerGroup shape = shape_for_cases(*attention);
    auto kind = std::ranges::find(kinds, shape, &AttentionKind::shape);
    if (kind == kinds.end()) kind = kinds.insert(kind, {.shape = shape});
    kind->layers.push_back(i);
  }
  std::ranges::stable_sort(kinds, std::greater(),
                           [](const AttentionKind& kind) { return kind.layers.size(); });
  return kinds;
}

void note_what_cases_lack(ModelReading& reading, const std::vector<ModelLayer>& layers) {
  int64_t without_attention = 0;
  int64_t sparse = 0;
  int64_t compressed = 0;
  for (const ModelLayer& layer : layers) {
    if (!layer.attention) {
      ++without_attention;
      continue;
    }
    if (layer.attention->selected_keys > 0) ++sparse;
    if (layer.attention->compress_ratio > 0) ++compressed;
  }
  const auto note = [&](std::string_view what, int64_t count) {
    if (count > 0)
      reading.notes.push_back(text("--model leaves out {} {}", what, counted(count, "layer")));
  };
  if (without_attention > 0) {
    reading.notes.push_back(
        text("--model leaves out {} with linear attention, Mamba or no attention",
             counted(without_attention, "layer")));
  }
  note("the sparse top-k choice of keys in", sparse);
  note("the compressed keys beside the window in", compressed);
}

// A block's tokens follow from the size of a frame, which no config gives.
void note_blocks_of_frames(ModelReading& reading) {
  const auto frames = reading.keys.count({"num_frame_per_block"}, kModelWidthsOrZero);
  if (frames.value_or(1) <= 1) return;
  reading.notes.push_back(
      text("{} is causal by blocks of {} frames; give their tokens as --block-causal",
           reading.keys.what(), *frames));
}

}  // namespace

LayerGroup absorbed_shape(LayerGroup shape) {
  if (shape.latent_dim == 0) return shape;
  shape.kv_heads = 1;
  shape.head_dim = shape.latent_dim + shape.rotary_dim;
  shape.value_dim = shape.latent_dim;
  return shape;
}

ModelAttention load_model_attention(const std::string& name_or_path, const ModelFlags& flags) {
  const NamedFile file = model_file(name_or_path);
  const Json json = parse_python_json(file.content, file.what);
  const ConfigKeys keys(json, file.what);
  ModelReading reading = start_reading(keys, flags);
  const LayerGroup usual = read_heads(reading);
  ModelAttention model{.kinds = {{.shape = usual}},
                       .scores = read_score_rules(reading, usual),
                       .causal = is_causal_model(reading),
                       .has_fp8_cache = read_fp8_cache(reading)};
  try {
    note_blocks_of_frames(reading);
    const std::vector<ModelLayer> layers = attention_of_each_layer(reading, usual);
    model.kinds = attention_kinds_of(layers);
    note_what_cases_lack(reading, layers);
  } catch (const Error& error) {
    // The advice that ends a refusal is for `advise`.
    const std::string_view reason = error.what();
    reading.notes.push_back(
        text("--model brings no window or chunk, since {}", reason.substr(0, reason.rfind("; "))));
  }
  for (AttentionKind& kind : model.kinds) kind.sinks = has_sinks(reading, kind.shape);
  model.notes = reading.notes;
  return model;
}

}  // namespace ringbench
