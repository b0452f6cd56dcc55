#include "tool/formats/configs/model_config.hpp"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "tool/formats/configs/model_reading.hpp"

namespace ringbench {
namespace {

constexpr ConfigKind kModels{
    .flag = "model", .folder = "models", .noun = "preset", .most_bytes = kMaxModelBytes};

// A diffusion model has no model_type, and its size is counted only if its class is known.
bool is_listed_family(const ModelReading& reading) {
  return reading.family.support != FamilySupport::unlisted || is_diffusion_model(reading.keys);
}

// YaRN may be switched on without a change to the stated length.
int64_t context_length_of(const ConfigKeys& keys) {
  constexpr int64_t kLongest = int64_t{1} << 40;
  const int64_t stated =
      keys.count({"max_position_embeddings", "n_positions", "seq_length", "max_seq_len"},
                 {.least = -1, .most = kLongest})
          .value_or(0);
  if (stated <= 0) return 0;
  const auto scaling = keys.find({"rope_scaling", "rope_parameters"});
  if (!scaling || !scaling->value->is_object()) return stated;
  const ConfigKeys rope = keys.inside(*scaling);
  if (rope.word({"rope_type", "type"}) != "yarn") return stated;
  const int64_t original =
      rope.count({"original_max_position_embeddings"}, {.most = kLongest}).value_or(stated);
  const double factor = rope.positive({"factor"}, 1 << 20).value_or(1);
  return std::max(stated, static_cast<int64_t>(factor * static_cast<double>(original)));
}

void read_model_traits(const ModelReading& reading, Model& model) {
  const ConfigKeys& keys = reading.keys;
  model.family = reading.type;
  model.causal = is_causal_model(reading);
  model.context_length = context_length_of(keys);
  model.has_sinks = reading.family.has_sinks;
  for (const std::string_view name :
       {"add_swa_attention_sink_bias", "add_full_attention_sink_bias"}) {
    if (keys.is_on({name}).value_or(false)) model.has_sinks = true;
  }
  const auto softcap = keys.find({"attn_logit_softcapping", "attn_logit_softcap"});
  model.has_softcap = softcap && *softcap->value != 0;
}

void add_recurrences(ModelReading& reading, const LayerGroup& usual, const LayerKinds& kinds,
                     int64_t hidden_dim, std::vector<ModelLayer>& layers) {
  const auto recurs = [](LayerKind kind) {
    return kind == LayerKind::recurrent || kind == LayerKind::hybrid;
  };
  // Without a list of kinds, a recurrence's keys in a model that has none are left unread, so that
  // they are refused.
  if (std::ranges::none_of(kinds.kinds, recurs) && !reading.keys.find({"layer_types"})) return;
  const auto recurrence = read_recurrence(reading, usual, hidden_dim);
  for (size_t i = 0; i < layers.size(); ++i) {
    if (!recurs(kinds.kinds[i])) continue;
    layers[i].recurrence = recurrence.value_or(Recurrence());
    if (recurrence) continue;
    reading.give_up_size(
        text("{} has recurrent layers, but no linear_num_key_heads, "
             "linear_attn_config or mamba_n_heads",
             reading.keys.what()));
  }
}

Architecture read_architecture(ModelReading& reading) {
  const LayerGroup usual = read_heads(reading);
  const LayerKinds kinds = read_layer_kinds(reading);
  std::vector<ModelLayer> layers = read_attention(reading, usual, kinds);
  Trunk trunk;
  if (is_diffusion_model(reading.keys)) {
    trunk = read_diffusion_transformer(reading, usual, layers);
  } else {
    trunk = read_trunk(reading, layers);
    read_mlps(reading, kinds, trunk, layers);
    read_blocks(reading, trunk.hidden_dim, layers);
    add_recurrences(reading, usual, kinds, trunk.hidden_dim, layers);
  }
  require_attention_layer(reading.keys, layers);
  if (!reading.why_no_size.empty()) return {.layers = layers};
  return {.layers = layers, .trunk = trunk};
}

void note_what_is_counted(ModelReading& reading) {
  const ConfigKeys& keys = reading.keys;
  if (!reading.why_no_size.empty()) {
    reading.notes.push_back(text("only attention is counted, since {}", reading.why_no_size));
    return;
  }
  if (!keys.other_parts().empty()) {
    reading.notes.push_back(text("only the language model is counted, without {}",
                                 join(keys.other_parts(), ", ", " and ")));
  }
  if (!is_listed_family(reading)) {
    reading.notes.push_back(
        text("{} has no model_type that is known, so its keys are read as Llama's", keys.what()));
  }
}

}  // namespace

// Diffusers writes this key, and Transformers does not.
bool is_diffusion_model(const ConfigKeys& keys) { return keys.find({"_class_name"}).has_value(); }

// A multimodal model's language model has the type of the whole, with "_text" after it.
ModelReading start_reading(const ConfigKeys& keys, const ModelFlags& flags) {
  std::string type = keys.word({"_class_name", "model_type"});
  if (type.ends_with("-text")) type.erase(type.rfind('-'));
  return {.keys = keys, .flags = flags, .type = type, .family = model_family(type)};
}

bool is_causal_model(const ModelReading& reading) {
  const ConfigKeys& keys = reading.keys;
  if (const auto stated = keys.is_on({"is_causal", "causal"})) return *stated;
  if (is_diffusion_model(keys) || is_bidirectional_gemma(keys)) return false;
  const auto classes = keys.find({"architectures"});
  if (classes && plain_text(*classes->value).find("ForMaskedLM") != std::string::npos) return false;
  const bool reads_images = keys.find({"patch_size"}) && !keys.find({"vocab_size"});
  if (reading.family.is_encoder || reads_images) return keys.is_on({"is_decoder"}).value_or(false);
  return true;
}

NamedFile model_file(const std::string& name_or_path) {
  std::error_code ignored;
  std::filesystem::path path(name_or_path);
  if (is_directory(path, ignored)) path /= "config.json";
  return load_named(kModels, name_or_path, path.string());
}

void require_attention_layer(const ConfigKeys& keys, const std::vector<ModelLayer>& layers) {
  const auto attends = [](const ModelLayer& layer) { return layer.attention.has_value(); };
  if (std::ranges::none_of(layers, attends)) refuse("{} has no attention layer", keys.what());
}

void ModelReading::give_up_size(std::string reason) {
  if (why_no_size.empty()) why_no_size = std::move(reason);
}

void ModelReading::lacks(std::string_view key) {
  give_up_size(text("{} has no {}", keys.what(), keys.path(key)));
}

int64_t ModelReading::needed(ConfigKeys::Names names) {
  const auto width = keys.count(names, kModelWidths);
  if (!width) lacks(*names.begin());
  return width.value_or(0);
}

ModelConfig parse_model(std::string_view content, std::string_view what, const ModelFlags& flags) {
  const Json json = parse_python_json(content, what);
  const ConfigKeys keys(json, what);
  ModelReading reading = start_reading(keys, flags);
  if (reading.family.support == FamilySupport::none) {
    refuse(
        "model_type {} in {} has layers that cannot be costed; describe any attention with "
        "--heads and --layers in place of --model",
        quote(reading.type), what);
  }
  ModelConfig config{.architecture = read_architecture(reading)};
  summarize(config.architecture, config.model);
  read_model_traits(reading, config.model);
  config.model.has_fp8_cache = read_fp8_cache(reading);
  read_quantization(reading, config.architecture, config.model);
  // A stray key cannot make a job seem to fit if only attention is counted.
  refuse_unknown_keys(keys, /*lenient=*/is_listed_family(reading) || !config.model.size);
  note_what_is_counted(reading);
  config.notes = reading.notes;
  config.keys_from_flags = reading.keys_from_flags;
  return config;
}

ModelConfig load_model(const std::string& name_or_path, const ModelFlags& flags) {
  const NamedFile file = model_file(name_or_path);
  ModelConfig config = parse_model(file.content, file.what, flags);
  config.model.name = file.name;
  return config;
}

}  // namespace ringbench
