#include "tool/cli/model_options.hpp"

#include <algorithm>

#include "kernels/attention.hpp"

namespace ringbench {
namespace {

// Each group is costed for every candidate, and every count of bytes has to fit in 64 bits.
constexpr size_t kMostLayerGroups = 32;
constexpr double kMostParameters = 1e15;

// Returns the size of a window or a run, which is 0 if the flag turns it off.
std::optional<int64_t> mask_size_of_flag(const Options& options, std::string_view flag) {
  if (options.is_none(flag)) return 0;
  return options.count(flag, kMaxLength);
}

// A shorter model is the first layers of the whole, and a longer one begins again.
void override_layer_count(std::vector<ModelLayer>& layers, int64_t count) {
  const std::vector<ModelLayer> whole = layers;
  layers.clear();
  for (int64_t i = 0; i < count; ++i) layers.push_back(whole[i % whole.size()]);
}

std::vector<LayerGroup*> attention_of_layers(std::vector<ModelLayer>& layers) {
  std::vector<LayerGroup*> shapes;
  for (ModelLayer& layer : layers) {
    if (layer.attention) shapes.push_back(&*layer.attention);
  }
  return shapes;
}

// KV heads that equal the heads follow --heads, and a value dim that equals the head dim follows
// --head-dim as a case's does, unless they have flags of their own.
void override_heads(LayerGroup& shape, const ModelFlags& flags) {
  const bool kv_heads_follow = shape.kv_heads == shape.heads;
  const bool value_dim_follows = shape.value_dim == shape.head_dim;
  shape.heads = flags.heads.value_or(shape.heads);
  shape.head_dim = flags.head_dim.value_or(shape.head_dim);
  if (kv_heads_follow) shape.kv_heads = shape.heads;
  if (value_dim_follows) shape.value_dim = shape.head_dim;
  if (value_dim_follows && flags.head_dim && shape.head_dim <= kMaxHeadDim &&
      !shape.keys_are_values)
    shape.value_dim = std::min(shape.value_dim, kMaxValueDim);
  shape.kv_heads = flags.kv_heads.value_or(shape.kv_heads);
  shape.value_dim = flags.value_dim.value_or(shape.value_dim);
  if (shape.keys_are_values && shape.value_dim != shape.head_dim)
    refuse("this model's keys are its values, so --value-dim has to be {}", shape.head_dim);

  if (shape.latent && shape.latent_dim == 0 && shape.value_dim > shape.head_dim) {
    refuse(
        "--latent takes V from the first columns of K, so --value-dim {} cannot exceed --head-dim "
        "{}",
        shape.value_dim, shape.head_dim);
  }

  // The heads must be valid for a case. The dims may be larger than a kernel could run.
  const Case c{.seq_len = 1,
               .query_len = 1,
               .heads = shape.heads,
               .kv_heads = shape.kv_heads,
               .head_dim = 1,
               .value_dim = 1};
  if (const auto reason = why_invalid(c)) refuse("{}", *reason);
}

// Returns the layer that others become to slide, or to stop sliding. It is one of that kind if the
// model has any, since the two kinds may have different heads.
std::optional<LayerGroup> first_of_kind(const std::vector<LayerGroup*>& shapes, bool slides) {
  for (const LayerGroup* shape : shapes) {
    if ((shape->window > 0) == slides) return *shape;
  }
  return {};
}

// --window, on a model that has no sliding layers, makes every attention layer slide.
// --sliding-layers changes as few layers as it can.
void override_windows(const std::vector<LayerGroup*>& shapes, const ModelFlags& flags) {
  const auto slides = [](const LayerGroup* shape) { return shape->window > 0; };
  int64_t sliding = std::ranges::count_if(shapes, slides);
  int64_t wanted = sliding;
  const bool gives_window = flags.window.value_or(0) > 0;
  if (gives_window && sliding == 0) wanted = std::ssize(shapes);
  if (flags.window == 0 && flags.sliding_layers.value_or(0) > 0)
    refuse("--sliding-layers needs a window, which another flag turns off; keep one of them");
  wanted = flags.sliding_layers.value_or(wanted);
  if (wanted > std::ssize(shapes)) {
    refuse("--sliding-layers is {}, but the model has {}; give --layers too", wanted,
           counted(std::ssize(shapes), "attention layer"));
  }
  if (wanted > 0 && sliding == 0 && !gives_window) refuse("--sliding-layers needs a --window");

  const bool adds = wanted > sliding;
  const std::optional<LayerGroup> pattern = first_of_kind(shapes, /*slides=*/adds);
  for (LayerGroup* shape : shapes) {
    if (sliding != wanted && slides(shape) != adds) {
      if (shape->compress_ratio > 0)
        refuse("--sliding-layers cannot take the window from a layer that compresses its keys");
      const bool shares_cache = shape->shares_cache;
      shape->window = adds ? flags.window.value_or(0) : 0;
      *shape = pattern.value_or(*shape);
      shape->shares_cache = shares_cache;
      sliding += adds ? 1 : -1;
    }
    if (flags.window == 0 && shape->compress_ratio > 0)
      refuse("a layer that compresses its keys needs its window; leave out the window's flag");
    if (slides(shape)) shape->window = flags.window.value_or(shape->window);
  }
}

WindowSize window_size_of_flag(const Options& options) {
  if (options.has("window") && options.has("window-size"))
    refuse("--window and --window-size are two ways to give one window; keep one");
  if (!options.has("window-size")) return {};
  const std::vector<int64_t> sides = parse_window_size("window-size", options.view("window-size"));
  return {.left = sides[0], .right = sides[1]};
}

// --window-size goes to the layers that --window would. It stands there as its keys up to the
// query's own, which override_runs_and_sides completes.
std::optional<int64_t> window_of_flags(const Options& options) {
  if (!options.has("window-size")) return mask_size_of_flag(options, "window");
  const WindowSize sides = window_size_of_flag(options);
  if (!sides) return 0;
  return sides.left == WindowSize::kNoBound ? kMaxLength : sides.left + 1;
}

// --chunk changes the chunked layers, or else makes every attention layer one.
void override_runs_and_sides(const std::vector<LayerGroup*>& shapes, const Options& options,
                             const ModelFlags& flags) {
  const WindowSize window_size = window_size_of_flag(options);
  const std::optional<int64_t> block_causal = mask_size_of_flag(options, "block-causal");
  const bool has_chunks =
      std::ranges::any_of(shapes, [](const LayerGroup* shape) { return shape->chunk > 0; });
  for (LayerGroup* shape : shapes) {
    for (const std::string_view flag : {"window-size", "chunk", "block-causal"}) {
      const bool is_sparse = shape->selected_keys > 0 || shape->compress_ratio > 0;
      if (is_sparse && options.has(flag) && !options.is_none(flag))
        refuse("--{} is not costed for layers that select or compress their keys; leave it out",
               flag);
    }
    if (flags.chunk && (shape->chunk > 0 || !has_chunks)) shape->chunk = *flags.chunk;
    shape->block_causal = block_causal.value_or(shape->block_causal);
    if (!options.has("window-size") || shape->window == 0) continue;
    shape->window_size = window_size;
    if (window_size.left == WindowSize::kNoBound) shape->window = 0;
  }
}

// No framework decodes such a layer, or picks its keys, in another form, so none is costed.
void require_latent_where_it_is_read(const Model& model, ModelPhase phase) {
  for (const LayerGroup& group : model.groups) {
    const bool is_absorbed = phase == ModelPhase::decode || group.selected_keys > 0;
    if (!group.keys_are_values && (group.latent_dim == 0 || !is_absorbed)) continue;
    refuse(
        "--latent is off, but advise costs this model's --phase {} only with V inside K; leave out "
        "the flag, or give other heads without --model",
        name_of(phase));
  }
}

void require_model_within_limits(const Model& model) {
  if (model.groups.size() > kMostLayerGroups) {
    refuse("--model has {} kinds of attention layer, and the limit is {}", model.groups.size(),
           kMostLayerGroups);
  }
  if (model.size && model.size->parameters() > kMostParameters) {
    refuse("--model has {:.3g} parameters, and the limit is {:.3g}", model.size->parameters(),
           kMostParameters);
  }
}

// A framework builds the model from its checkpoint's config, and no setting changes that.
void note_changes_to_model(const Options& options, const ModelFlags& flags, const Model& published,
                           ModelConfig& config) {
  std::vector<std::string> changes;
  const auto add_if = [&](bool changed, std::string_view flag, std::optional<int64_t> value) {
    if (!value || !changed) return;
    changes.push_back(
        text("--{} {}", flag, options.is_none(flag) ? "none" : std::to_string(*value)));
  };
  const auto add_shape = [&](std::string_view flag, std::optional<int64_t> value,
                             int64_t LayerGroup::* member, std::string_view key) {
    const auto differs = [&](const LayerGroup& group) { return group.*member != value; };
    add_if(config.keys_from_flags.contains(key) || std::ranges::any_of(published.groups, differs),
           flag, value);
  };
  add_shape("heads", flags.heads, &LayerGroup::heads, "num_attention_heads");
  add_shape("kv-heads", flags.kv_heads, &LayerGroup::kv_heads, "num_key_value_heads");
  add_shape("head-dim", flags.head_dim, &LayerGroup::head_dim, "head_dim");
  add_shape("value-dim", flags.value_dim, &LayerGroup::value_dim, "v_head_dim");
  add_if(flags.layers != published.layers, "layers", flags.layers);
  const auto has_other_window = [&](const LayerGroup& group) {
    return group.window > 0 && group.window != flags.window;
  };
  const WindowSize sides = window_size_of_flag(options);
  const bool changes_window = (published.sliding_layers == 0 && flags.window != 0) ||
                              std::ranges::any_of(published.groups, has_other_window);
  if (!options.has("window-size")) {
    add_if(changes_window, "window", flags.window);
  } else if (changes_window || (!published.causal && sides.left != sides.right)) {
    changes.push_back(text("--window-size {},{}", sides.left, sides.right));
  }
  add_if(flags.chunk != published.chunk, "chunk", flags.chunk);
  add_shape("block-causal", mask_size_of_flag(options, "block-causal"), &LayerGroup::block_causal,
            "block_size");
  if (options.on("latent") && published.latent_dim == 0 &&
      !published.groups.front().keys_are_values)
    changes.emplace_back("--latent");
  add_if(flags.sliding_layers != published.sliding_layers, "sliding-layers", flags.sliding_layers);
  const auto mask = options.name<Mask>("mask");
  if (mask && (*mask == Mask::causal) != published.causal)
    changes.push_back(text("--mask {}", name_of(*mask)));

  if (changes.empty()) return;
  config.notes.push_back(
      text("the model is changed by {}, which no framework has a setting for, so its own config "
           "must be changed too",
           join(changes, ", ", " and ")));
}

}  // namespace

ModelConfig model_for_advice(const Options& options, ModelPhase phase, const LayerGroup& fallback) {
  const ModelFlags flags{.heads = options.count("heads", kMaxHeads),
                         .kv_heads = options.count("kv-heads", kMaxHeads),
                         .head_dim = options.count("head-dim", kMaxModelDim),
                         .value_dim = options.count("value-dim", kMaxModelDim),
                         .layers = options.count("layers", kMaxLayers),
                         .window = window_of_flags(options),
                         .sliding_layers = options.count("sliding-layers", kMaxLayers, /*least=*/0),
                         .chunk = mask_size_of_flag(options, "chunk"),
                         .gives_weights = options.has("weights"),
                         .trains = phase == ModelPhase::train};
  ModelConfig config{.architecture = {.layers = {ModelLayer{.attention = fallback}}}};
  if (options.has("model")) config = load_model(*options.word("model"), flags);

  const Model published = config.model;
  std::vector<ModelLayer>& layers = config.architecture.layers;
  if (flags.layers) override_layer_count(layers, *flags.layers);
  const std::vector<LayerGroup*> shapes = attention_of_layers(layers);
  if (shapes.empty())
    refuse("--layers {} keeps none of the model's attention layers; give more", layers.size());
  override_windows(shapes, flags);
  override_runs_and_sides(shapes, options, flags);
  for (LayerGroup* shape : shapes) {
    shape->latent = options.on("latent");
    override_heads(*shape, flags);
  }
  summarize(config.architecture, config.model);
  require_model_within_limits(config.model);
  if (options.has("latent") && !options.on("latent"))
    require_latent_where_it_is_read(config.model, phase);
  if (options.has("model")) note_changes_to_model(options, flags, published, config);
  return config;
}

}  // namespace ringbench
