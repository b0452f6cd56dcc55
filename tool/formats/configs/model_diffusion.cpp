#include <cmath>

#include "tool/formats/configs/model_reading.hpp"

namespace ringbench {
namespace {

double prompt_dim(const ConfigKeys& keys) {
  return static_cast<double>(
      keys.count({"text_dim", "joint_attention_dim", "text_embed_dim"}, kModelWidths).value_or(0));
}

// Every layer also attends to the text, with four more square matrices.
void read_wan(ModelReading& reading, Trunk& trunk, std::vector<ModelLayer>& layers) {
  const auto hidden = static_cast<double>(trunk.hidden_dim);
  const int64_t width = reading.needed({"ffn_dim"});
  const auto image_dim =
      static_cast<double>(reading.keys.count({"added_kv_proj_dim"}, kModelWidths).value_or(0));
  for (ModelLayer& layer : layers) {
    layer.mlp_width = width;
    layer.extra_attention = hidden * (4 * hidden + 2 * image_dim);
  }
  // The time and the text are embedded by two matrices each, and the time then gives six vectors.
  trunk.extra_other = hidden * (8 * hidden + prompt_dim(reading.keys));
}

// The first layers have weights of their own for the text, and the single ones do not. The text's
// weights and the modulations multiply few vectors, so they are counted with the norms.
void read_two_streams(const ModelReading& reading, size_t double_layers, Trunk& trunk,
                      std::vector<ModelLayer>& layers) {
  const ConfigKeys& keys = reading.keys;
  const auto hidden = static_cast<double>(trunk.hidden_dim);
  const double square = hidden * hidden;
  const double ratio = keys.positive({"mlp_ratio"}, 64).value_or(4);
  const double stream = (4 + 2 * ratio) * square;
  for (size_t i = 0; i < layers.size(); ++i) {
    layers[i].mlp_width = static_cast<int64_t>(ratio * hidden);
    layers[i].extra_other = i < double_layers ? stream + 12 * square : 3 * square;
  }

  // The embeddings of the time and the prompt, and the last modulation, are about five matrices.
  const auto refiners =
      static_cast<double>(keys.count({"num_refiner_layers"}, kLayerNumbers).value_or(0));
  trunk.extra_other = 5 * square + hidden * prompt_dim(keys) + refiners * (stream + 2 * square);
}

// FLUX.2 has gated MLPs, and one set of modulations for all its layers.
void read_flux2(const ModelReading& reading, size_t double_layers, Trunk& trunk,
                std::vector<ModelLayer>& layers) {
  const auto hidden = static_cast<double>(trunk.hidden_dim);
  const double ratio = reading.keys.positive({"mlp_ratio"}, 64).value_or(3);
  for (size_t i = 0; i < layers.size(); ++i) {
    layers[i].mlp_width = static_cast<int64_t>(ratio * hidden);
    if (i < double_layers) layers[i].extra_other = (4 + 3 * ratio) * hidden * hidden;
  }
  trunk.gated_mlp = true;
  trunk.extra_other = hidden * (18 * hidden + prompt_dim(reading.keys));
}

}  // namespace

void add_single_stream_layers(const ConfigKeys& keys, const LayerGroup& usual,
                              std::vector<ModelLayer>& layers) {
  const CountRange room{.least = 0, .most = kMaxLayers - std::ssize(layers)};
  layers.resize(layers.size() + keys.count({"num_single_layers"}, room).value_or(0),
                {.attention = usual});
}

Trunk read_diffusion_transformer(ModelReading& reading, const LayerGroup& usual,
                                 std::vector<ModelLayer>& layers) {
  const ConfigKeys& keys = reading.keys;
  const size_t double_layers = layers.size();
  add_single_stream_layers(keys, usual, layers);
  keys.pass_over({"joint_attention_dim", "cross_attention_dim"});

  Trunk trunk{.hidden_dim = usual.heads * usual.head_dim, .gated_mlp = false, .qk_norm = true};
  const std::string& type = reading.type;
  if (type == "wantransformer3dmodel" || type == "wanmodel") {
    read_wan(reading, trunk, layers);
  } else if (type == "fluxtransformer2dmodel" || type == "hunyuanvideotransformer3dmodel" ||
             type == "qwenimagetransformer2dmodel") {
    read_two_streams(reading, double_layers, trunk, layers);
  } else if (type == "flux2transformer2dmodel") {
    read_flux2(reading, double_layers, trunk, layers);
  } else {
    keys.pass_over({"mlp_ratio", "ffn_dim"});
    reading.give_up_size(text("the layers of _class_name {} are not known", quote(type)));
  }
  reading.notes.emplace_back("attention to a diffusion transformer's prompt is not costed");
  return trunk;
}

}  // namespace ringbench
