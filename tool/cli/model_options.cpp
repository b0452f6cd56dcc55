#include "tool/cli/model_options.hpp"

#include "tool/formats/files.hpp"

namespace ringbench {
namespace {

ModelConfig load(const Options& options, const ModelFlags& flags) {
  const std::string name = *options.word("model");
  protect_input(options, "model", model_path(name));
  return load_model(name, flags);
}

// What equalled the heads or the head dim goes on doing so.
void override_heads(Model& model, const ModelFlags& flags) {
  const int64_t heads = flags.heads.value_or(model.heads);
  const int64_t head_dim = flags.head_dim.value_or(model.head_dim);
  model.kv_heads = flags.kv_heads.value_or(model.kv_heads == model.heads ? heads : model.kv_heads);
  model.value_dim =
      flags.value_dim.value_or(model.value_dim == model.head_dim ? head_dim : model.value_dim);
  model.heads = heads;
  model.head_dim = head_dim;
  const Case shape{.seq_len = 1,
                   .query_len = 1,
                   .heads = heads,
                   .kv_heads = model.kv_heads,
                   .head_dim = 1,
                   .value_dim = 1};
  if (const auto reason = why_invalid(shape)) refuse("{}", *reason);
}

// Another number of layers keeps the kinds in proportion. A window alone makes them all slide.
void override_layers(Model& model, const ModelFlags& flags) {
  const int64_t layers = flags.layers.value_or(model.layers);
  model.sliding_layers = model.sliding_layers * layers / model.layers;
  model.other_layers = model.other_layers * layers / model.layers;
  model.layers = layers;
  const int64_t attending = layers - model.other_layers;
  model.window = flags.window.value_or(model.window);
  if (flags.window && model.sliding_layers == 0) model.sliding_layers = attending;
  model.sliding_layers = flags.sliding_layers.value_or(model.sliding_layers);
  if (model.sliding_layers > attending) {
    refuse("--sliding-layers is {}, but the model has {}; give --layers too", model.sliding_layers,
           counted(attending, "attention layer"));
  }
  if (model.sliding_layers > 0 && model.window == 0) refuse("--sliding-layers needs a --window");
  if (model.sliding_layers == 0) model.window = 0;
}

}  // namespace

std::optional<ModelConfig> model_for_run(const Options& options) {
  if (!options.has("model")) return {};
  const auto first = [&](std::string_view flag) -> std::optional<int64_t> {
    if (!options.has(flag)) return {};
    return options.counts(flag, kMaxHeads)->front();
  };
  return load(options, {.heads = first("heads"),
                        .kv_heads = first("kv-heads"),
                        .head_dim = first("head-dim"),
                        .value_dim = first("value-dim"),
                        .needs_layers = false});
}

ModelConfig model_for_advice(const Options& options, const Model& otherwise) {
  const ModelFlags flags{options.count("heads", kMaxHeads),
                         options.count("kv-heads", kMaxHeads),
                         options.count("head-dim", kMaxModelDim),
                         options.count("value-dim", kMaxModelDim),
                         options.count("layers", kMaxLayers),
                         options.count("window", kMaxLength),
                         options.count("sliding-layers", kMaxLayers, 0)};
  ModelConfig config = options.has("model") ? load(options, flags) : ModelConfig{otherwise};
  override_heads(config.model, flags);
  override_layers(config.model, flags);
  return config;
}

void protect_input(const Options& options, std::string_view flag, const std::string& path) {
  for (const std::string_view output : {"json", "save", "save-inputs", "trace"}) {
    if (options.has(output) && same_file(*options.word(output), path))
      refuse("--{} and --{} both name {}; use another file", output, flag, quote(path));
  }
}

}  // namespace ringbench
