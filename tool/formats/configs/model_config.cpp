#include "tool/formats/configs/model_config.hpp"

#include <array>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "tool/formats/configs/model_layers.hpp"
#include "tool/formats/configs/named_file.hpp"

namespace ringbench {
namespace {

constexpr ConfigKind kModels{
    .flag = "model", .folder = "models", .noun = "preset", .most_bytes = kMaxModelBytes};

constexpr CountRange kHeadCounts{.most = kMaxHeads};
constexpr CountRange kModelDims{.most = kMaxModelDim};

// A saved configuration may leave out a value that equals the default of its Python class. A 0 here
// means that the family has no default of its own, so the usual rule holds.
struct FamilyDefaults {
  std::string_view type;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_dim = 0;
  bool multi_query = false;
};

constexpr auto kFamilyDefaults = std::to_array<FamilyDefaults>({
    {.type = "gemma", .kv_heads = 16, .head_dim = 256},
    {.type = "gemma2", .kv_heads = 4, .head_dim = 256},
    {.type = "gemma3", .heads = 8, .kv_heads = 4, .head_dim = 256},
    {.type = "gemma3-text", .heads = 8, .kv_heads = 4, .head_dim = 256},
    {.type = "glm", .kv_heads = 2, .head_dim = 128},
    {.type = "glm4", .kv_heads = 2, .head_dim = 128},
    {.type = "gpt-oss", .kv_heads = 8, .head_dim = 64},
    {.type = "llama4-text", .kv_heads = 8, .head_dim = 128},
    {.type = "mistral", .kv_heads = 8},
    {.type = "mixtral", .kv_heads = 8},
    {.type = "qwen3", .head_dim = 128},
    {.type = "qwen3-next", .kv_heads = 2, .head_dim = 256},
    {.type = "starcoder2", .kv_heads = 2},
    {.type = "dbrx", .kv_heads = 1},
    {.type = "falcon", .multi_query = true},
    {.type = "gpt-bigcode", .multi_query = true},
});

FamilyDefaults defaults_of_family(std::string_view type) {
  for (const FamilyDefaults& family : kFamilyDefaults) {
    if (family.type == type) return family;
  }
  return {};
}

// Reads the numbers of heads and their dims.
class HeadReader {
 public:
  HeadReader(const ConfigKeys& keys, const ModelFlags& flags, ModelConfig& config)
      : keys_(keys),
        flags_(flags),
        model_(config.model),
        notes_(config.head_notes),
        family_(defaults_of_family(keys.word({"model_type"}))) {}

  void read() {
    model_.heads = heads();
    if (keys_.find({"kv_lora_rank", "qk_nope_head_dim"})) {
      read_latent();
    } else {
      read_plain();
    }
    if (keys_.find({"global_head_dim"}))
      notes_.emplace_back("global_head_dim is not read: every layer has the sliding layers' heads");
  }

 private:
  // Stands in for a key that the file lacks. `usual` is the family's default, or 0 if it has none.
  std::optional<int64_t> flag_or_default(std::optional<int64_t> flag, int64_t usual,
                                         std::string_view key) {
    if (flag || usual == 0) return flag;
    notes_.push_back(
        text("{} has no {}, so it is {}'s default of {}", keys_.what(), key, family_.type, usual));
    return usual;
  }

  int64_t heads() {
    auto heads = keys_.count({"num_attention_heads", "n_head", "n_heads", "num_heads",
                              "num_query_heads", "attention_heads", "decoder_attention_heads"},
                             kHeadCounts);
    if (!heads) heads = flag_or_default(flags_.heads, family_.heads, "num_attention_heads");
    if (!heads) keys_.refuse_missing("num_attention_heads", "heads");
    return *heads;
  }

  // The keys that switch on multi-query attention win over a count of KV heads, because Falcon
  // leaves that count at the number of query heads.
  std::optional<int64_t> multi_query_kv_heads() const {
    if (keys_.is_on({"multi_query_attention"}).value_or(false))
      return keys_.count({"multi_query_group_num"}, kHeadCounts).value_or(1);
    if (keys_.word({"attn_type"}) == "multiquery-attention") return 1;
    if (keys_.is_on({"new_decoder_architecture"}).value_or(false)) return {};
    if (keys_.is_on({"multi_query"}).value_or(family_.multi_query)) return 1;
    return {};
  }

  int64_t kv_heads() {
    const ConfigKeys::Names names = {
        "num_key_value_heads",  "num_kv_heads",     "n_head_kv", "n_kv_heads",
        "kv_n_heads",           "num_query_groups", "n_kv_head", "num_key_value_heads_per_layer",
        "num_attention_groups", "kv_heads"};
    if (const auto count = multi_query_kv_heads()) return *count;
    if (const auto count = keys_.count(names, kHeadCounts)) return *count;
    // If the counts differ from layer to layer, no default can stand in for them.
    const bool by_layer = keys_.find(names) || keys_.find({"block_configs"});
    if (by_layer && !flags_.kv_heads) keys_.refuse_missing("num_key_value_heads", "kv-heads");
    if (const auto count =
            flag_or_default(flags_.kv_heads, family_.kv_heads, "num_key_value_heads"))
      return *count;
    notes_.push_back(
        text("{} has no num_key_value_heads, so each head has its own keys", keys_.what()));
    return model_.heads;
  }

  int64_t head_dim() {
    const ConfigKeys::Names names = {
        "head_dim", "attention_head_dim", "kv_channels", "d_kv", "head_size", "d_head", "dim_head"};
    if (const auto dim = keys_.count(names, kModelDims)) return *dim;
    if (const auto dim = flag_or_default(flags_.head_dim, family_.head_dim, "head_dim"))
      return *dim;
    const auto width = keys_.count(
        {"hidden_size", "n_embd", "n_embed", "d_model", "dim", "model_dim", "embed_dim", "emb_dim"},
        {.most = kMaxHeads * kMaxModelDim});
    if (!width || keys_.find(names)) {
      refuse(
          "{} has no single value for head_dim, nor a hidden_size to work it out from; give "
          "--head-dim",
          keys_.what());
    }
    if (*width % model_.heads != 0 || *width / model_.heads > kMaxModelDim) {
      refuse(
          "{} has no head_dim, and none follows from a hidden_size of {} and {}; give --head-dim",
          keys_.what(), *width, counted(model_.heads, "head"));
    }
    return *width / model_.heads;
  }

  void read_plain() {
    model_.kv_heads = kv_heads();
    model_.head_dim = head_dim();
    model_.value_dim = keys_.count({"v_head_dim"}, kModelDims).value_or(model_.head_dim);
  }

  // Reads multi-head latent attention. Outside decode, the latent vector is expanded to a key and a
  // value for every head. The file's head_dim is ignored, because it is only the rotary part.
  void read_latent() {
    constexpr CountRange kPartOfHead{.least = 0, .most = kMaxModelDim / 2};
    const auto plain = keys_.count({"qk_nope_head_dim"}, kPartOfHead);
    const auto rotary = keys_.count({"qk_rope_head_dim"}, kPartOfHead);
    const auto value = keys_.count({"v_head_dim"}, kModelDims);
    model_.kv_heads = model_.heads;

    if (plain && rotary && *plain + *rotary > 0) {
      model_.head_dim = *plain + *rotary;
    } else if (flags_.head_dim) {
      model_.head_dim = *flags_.head_dim;
    } else {
      keys_.refuse_missing(plain ? "qk_rope_head_dim" : "qk_nope_head_dim", "head-dim");
    }

    if (!value && !flags_.value_dim) keys_.refuse_missing("v_head_dim", "value-dim");
    model_.value_dim = value ? *value : *flags_.value_dim;

    model_.latent_dim = keys_.count({"kv_lora_rank"}, kModelDims).value_or(0);
    if (model_.latent_dim > 0) model_.rotary_dim = rotary.value_or(0);
  }

  const ConfigKeys& keys_;
  const ModelFlags& flags_;
  Model& model_;
  std::vector<std::string>& notes_;
  FamilyDefaults family_;
};

// The file that a model is read from, if it is not a preset.
std::string model_path(const std::string& name_or_path) {
  std::error_code ignored;
  const std::filesystem::path path(name_or_path);
  if (is_directory(path, ignored)) return (path / "config.json").string();
  return name_or_path;
}

}  // namespace

ModelConfig parse_model(std::string_view content, std::string_view what, const ModelFlags& flags) {
  const Json json = parse_python_json(content, what);
  const ConfigKeys keys(json, what);
  ModelConfig config;
  HeadReader(keys, flags, config).read();
  const Model& m = config.model;
  if (m.heads % m.kv_heads != 0 && !flags.heads && !flags.kv_heads) {
    refuse("in {}, num_key_value_heads {} does not divide num_attention_heads {}; give --kv-heads",
           what, m.kv_heads, m.heads);
  }
  // The layers are read into a copy, so that a refusal leaves none of them half read.
  try {
    ModelConfig whole = config;
    read_layers(keys, flags, whole);
    return whole;
  } catch (const Error&) {
    if (flags.needs_layers) throw;
  }
  return config;
}

ModelConfig load_model(const std::string& name_or_path, const ModelFlags& flags) {
  const NamedFile file = load_named(kModels, name_or_path, model_path(name_or_path));
  ModelConfig config = parse_model(file.content, file.what, flags);
  config.model.name = file.name;
  return config;
}

}  // namespace ringbench
