#include "tool/formats/configs/model_config.hpp"

#include <array>
#include <filesystem>

#include "tool/formats/configs/model_layers.hpp"
#include "tool/formats/configs/named_file.hpp"

namespace ringbench {
namespace {

// A saved configuration may leave out what equals its class's default. These are the families
// whose defaults differ from the usual rule; 0 is that rule.
struct Family {
  std::string_view type;
  int64_t heads = 0, kv_heads = 0, head_dim = 0;
  bool multi_query = false;
};

constexpr auto kFamilies = std::to_array<Family>({
    {"gemma", 0, 16, 256},
    {"gemma2", 0, 4, 256},
    {"gemma3", 8, 4, 256},
    {"gemma3-text", 8, 4, 256},
    {"glm", 0, 2, 128},
    {"glm4", 0, 2, 128},
    {"gpt-oss", 0, 8, 64},
    {"llama4-text", 0, 8, 128},
    {"mistral", 0, 8},
    {"mixtral", 0, 8},
    {"qwen3", 0, 0, 128},
    {"qwen3-next", 0, 2, 256},
    {"starcoder2", 0, 2},
    {"dbrx", 0, 1},
    {.type = "falcon", .multi_query = true},
    {.type = "gpt-bigcode", .multi_query = true},
});

class HeadReader {
 public:
  HeadReader(const ConfigKeys& keys, const ModelFlags& flags, ModelConfig& config)
      : keys_(keys), flags_(flags), model_(config.model), notes_(config.head_notes) {
    const auto found = std::ranges::find(kFamilies, keys.word({"model_type"}), &Family::type);
    if (found != kFamilies.end()) family_ = *found;
  }

  void read() {
    model_.heads = heads();
    keys_.find({"kv_lora_rank", "qk_nope_head_dim"}) ? read_latent() : read_plain();
    if (keys_.find({"global_head_dim"}))
      notes_.emplace_back("global_head_dim is not read: every layer has the sliding layers' heads");
  }

 private:
  // For a key that the file lacks: the flag, else the family's default.
  std::optional<int64_t> supplied(std::optional<int64_t> flag, int64_t usual,
                                  std::string_view key) {
    if (flag || usual == 0) return flag;
    notes_.push_back(
        text("{} has no {}, so it is {}'s default of {}", keys_.what(), key, family_.type, usual));
    return usual;
  }

  int64_t heads() {
    auto heads = keys_.count({"num_attention_heads", "n_head", "n_heads", "num_heads",
                              "num_query_heads", "attention_heads", "decoder_attention_heads"},
                             kMaxHeads);
    if (!heads) heads = supplied(flags_.heads, family_.heads, "num_attention_heads");
    if (!heads) keys_.lacks("num_attention_heads", "heads");
    return *heads;
  }

  // These switches win over a count, which Falcon leaves at the number of query heads.
  std::optional<int64_t> switched_kv_heads() const {
    if (keys_.is_on({"multi_query_attention"}).value_or(false))
      return keys_.count({"multi_query_group_num"}, kMaxHeads).value_or(1);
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
    if (const auto count = switched_kv_heads()) return *count;
    if (const auto count = keys_.count(names, kMaxHeads)) return *count;
    const bool by_layer = keys_.find(names) || keys_.find({"block_configs"});
    if (by_layer && !flags_.kv_heads) keys_.lacks("num_key_value_heads", "kv-heads");
    if (const auto count = supplied(flags_.kv_heads, family_.kv_heads, "num_key_value_heads"))
      return *count;
    notes_.push_back(
        text("{} has no num_key_value_heads, so each head has its own keys", keys_.what()));
    return model_.heads;
  }

  int64_t head_dim() {
    const ConfigKeys::Names names = {
        "head_dim", "attention_head_dim", "kv_channels", "d_kv", "head_size", "d_head", "dim_head"};
    if (const auto dim = keys_.count(names, kMaxModelDim)) return *dim;
    if (const auto dim = supplied(flags_.head_dim, family_.head_dim, "head_dim")) return *dim;
    const auto width = keys_.count(
        {"hidden_size", "n_embd", "n_embed", "d_model", "dim", "model_dim", "embed_dim", "emb_dim"},
        kMaxHeads * kMaxModelDim);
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
    model_.value_dim = keys_.count({"v_head_dim"}, kMaxModelDim).value_or(model_.head_dim);
  }

  // Outside decode, the latent vector is expanded to a key and a value for every head. A head_dim
  // key here is only the rotary part.
  void read_latent() {
    const auto plain = keys_.count({"qk_nope_head_dim"}, kMaxModelDim / 2, 0);
    const auto rotary = keys_.count({"qk_rope_head_dim"}, kMaxModelDim / 2, 0);
    const auto value = keys_.count({"v_head_dim"}, kMaxModelDim);
    const bool complete = plain && rotary && *plain + *rotary > 0;
    if (!complete && !flags_.head_dim)
      keys_.lacks(plain ? "qk_rope_head_dim" : "qk_nope_head_dim", "head-dim");
    if (!value && !flags_.value_dim) keys_.lacks("v_head_dim", "value-dim");
    model_.kv_heads = model_.heads;
    model_.head_dim = complete ? *plain + *rotary : *flags_.head_dim;
    model_.value_dim = value ? *value : *flags_.value_dim;
    model_.latent_dim = keys_.count({"kv_lora_rank"}, kMaxModelDim).value_or(0);
    model_.rotary_dim = model_.latent_dim > 0 ? rotary.value_or(0) : 0;
  }

  const ConfigKeys& keys_;
  const ModelFlags& flags_;
  Model& model_;
  std::vector<std::string>& notes_;
  Family family_;
};

}  // namespace

ModelConfig parse_model(std::string_view content, std::string_view what, const ModelFlags& flags) {
  const Json json = parse_json(content, what);
  const ConfigKeys keys(json, what);
  ModelConfig config;
  HeadReader(keys, flags, config).read();
  const Model& m = config.model;
  if (m.heads % m.kv_heads != 0 && !flags.heads && !flags.kv_heads) {
    refuse("in {}, num_key_value_heads {} does not divide num_attention_heads {}; give --kv-heads",
           what, m.kv_heads, m.heads);
  }
  try {
    ModelConfig whole = config;
    read_layers(keys, flags, whole);
    return whole;
  } catch (const Error&) {
    if (flags.needs_layers) throw;
  }
  return config;
}

std::string model_path(const std::string& name_or_path) {
  std::error_code ignored;
  const std::filesystem::path path(name_or_path);
  return is_directory(path, ignored) ? (path / "config.json").string() : name_or_path;
}

ModelConfig load_model(const std::string& name_or_path, const ModelFlags& flags) {
  const NamedFile file = load_named({"model", "models", "preset", kMaxModelBytes}, name_or_path,
                                    model_path(name_or_path));
  ModelConfig config = parse_model(file.content, file.what, flags);
  config.model.name = file.name;
  return config;
}

}  // namespace ringbench
