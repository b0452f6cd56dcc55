#include <nlohmann/json.hpp>

#include "tool/formats/configs/model_reading.hpp"

namespace ringbench {
namespace {

// Reads the numbers of heads and their dims.
class HeadReader {
 public:
  explicit HeadReader(ModelReading& reading)
      : reading_(reading), keys_(reading.keys), flags_(reading.flags), family_(reading.family) {}

  LayerGroup read() {
    shape_.heads = heads();
    if (keys_.find({"kv_lora_rank", "qk_nope_head_dim"})) {
      read_latent();
    } else {
      read_plain();
    }
    shape_.block_causal = block_causal();
    return shape_;
  }

 private:
  // Stands in for a key that the file lacks. `usual` is the family's default, or 0 if it has none.
  std::optional<int64_t> flag_or_default(std::optional<int64_t> flag, int64_t usual,
                                         std::string_view key) {
    if (flag && *flag != usual) reading_.keys_from_flags.insert(key);
    if (flag || usual == 0) return flag;
    reading_.notes.push_back(
        text("{} has no {}, so it is {}'s default of {}", keys_.what(), key, reading_.type, usual));
    return usual;
  }

  // Where a list gives each layer a count of its own, the first layer's stands for the model.
  std::optional<int64_t> first_of_each_layer(ConfigKeys::Names names) const {
    const auto list = keys_.find(names);
    if (!list || std::ssize(*list->value) != stated_layers(keys_)) return {};
    return keys_.count_of(keys_.items(names).front(), kHeadCounts);
  }

  int64_t heads() {
    auto heads = keys_.count({"num_attention_heads", "n_head", "n_heads", "num_heads",
                              "num_query_heads", "attention_heads", "decoder_attention_heads"},
                             kHeadCounts);
    if (!heads) heads = first_of_each_layer({"num_attention_heads"});
    if (!heads) heads = flag_or_default(flags_.heads, family_.heads, "num_attention_heads");
    if (!heads) keys_.refuse_missing("num_attention_heads", "heads");
    return *heads;
  }

  // The keys that switch on multi-query attention win over a count of KV heads, because Falcon
  // leaves that count at the number of query heads.
  std::optional<int64_t> multi_query_kv_heads() const {
    keys_.pass_over({"multi_query", "multi_query_group_num", "new_decoder_architecture"});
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
    keys_.pass_over(names);
    if (const auto count = multi_query_kv_heads()) return *count;
    if (const auto count = keys_.count(names, kHeadCounts)) return *count;
    if (const auto count = first_of_each_layer(names)) return *count;
    if (!flags_.kv_heads) {
      if (const auto count = usual_kv_heads_of_blocks(keys_, shape_.heads)) return *count;
    }
    // No default can stand in for counts that differ from layer to layer.
    const bool by_layer = keys_.find(names) || keys_.find({"block_configs"});
    if (by_layer && !flags_.kv_heads) keys_.refuse_missing("num_key_value_heads", "kv-heads");
    if (const auto count =
            flag_or_default(flags_.kv_heads, family_.kv_heads, "num_key_value_heads"))
      return *count;
    reading_.notes.push_back(
        text("{} has no num_key_value_heads, so each head has its own keys", keys_.what()));
    return shape_.heads;
  }

  int64_t head_dim() {
    const ConfigKeys::Names names = {
        "head_dim", "attention_head_dim", "kv_channels", "d_kv", "head_size", "d_head", "dim_head"};
    if (const auto dim = keys_.count(names, kModelDims)) return *dim;
    if (const auto dim = flag_or_default(flags_.head_dim, family_.head_dim, "head_dim"))
      return *dim;
    const auto width = stated_hidden_dim(keys_);
    if (!width || keys_.find(names)) {
      refuse(
          "{} has no single value for head_dim, nor a hidden_size to work it out from; give "
          "--head-dim",
          keys_.what());
    }
    if (*width % shape_.heads != 0 || *width / shape_.heads > kMaxModelDim) {
      refuse(
          "{} has no head_dim, and none follows from a hidden_size of {} and {}; give --head-dim",
          keys_.what(), *width, counted(shape_.heads, "head"));
    }
    return *width / shape_.heads;
  }

  void read_plain() {
    shape_.kv_heads = kv_heads();
    shape_.head_dim = head_dim();
    shape_.value_dim = keys_.count({"v_head_dim"}, kModelDims).value_or(shape_.head_dim);
  }

  // Reads multi-head latent attention. Outside decode, the latent vector is expanded to a key and a
  // value for every head. The file's head_dim is ignored, because it is only the rotary part.
  void read_latent() {
    constexpr CountRange kPartOfHead{.least = 0, .most = kMaxModelDim / 2};
    const auto plain = keys_.count({"qk_nope_head_dim"}, kPartOfHead);
    const auto rotary = keys_.count({"qk_rope_head_dim"}, kPartOfHead);
    const auto value = keys_.count({"v_head_dim"}, kModelDims);
    keys_.pass_over({"head_dim", "qk_head_dim", "num_key_value_heads"});
    shape_.kv_heads = shape_.heads;

    if (plain && rotary && *plain + *rotary > 0) {
      shape_.head_dim = *plain + *rotary;
    } else if (flags_.head_dim) {
      shape_.head_dim = *flags_.head_dim;
    } else {
      keys_.refuse_missing(plain ? "qk_rope_head_dim" : "qk_nope_head_dim", "head-dim");
    }

    if (!value && !flags_.value_dim) keys_.refuse_missing("v_head_dim", "value-dim");
    shape_.value_dim = value ? *value : *flags_.value_dim;

    shape_.latent_dim = keys_.count({"kv_lora_rank"}, kModelDims).value_or(0);
    if (shape_.latent_dim > 0) shape_.rotary_dim = rotary.value_or(0);
  }

  // Other families mean other things by block_size, such as the longest sequence.
  int64_t block_causal() {
    if (family_.block_size == 0) return 0;
    if (const auto size = keys_.count({"block_size"}, {.most = kMaxLength})) return *size;
    reading_.notes.push_back(text("{} has no block_size, so it is the {} that SGLang gives {}",
                                  keys_.what(), family_.block_size, reading_.type));
    return family_.block_size;
  }

  ModelReading& reading_;
  const ConfigKeys& keys_;
  const ModelFlags& flags_;
  const ModelFamily& family_;
  LayerGroup shape_;
};

}  // namespace

LayerGroup read_heads(ModelReading& reading) {
  const LayerGroup shape = HeadReader(reading).read();
  if (shape.heads % shape.kv_heads != 0 && !reading.flags.heads && !reading.flags.kv_heads) {
    refuse("in {}, num_key_value_heads {} does not divide num_attention_heads {}; give --kv-heads",
           reading.keys.what(), shape.kv_heads, shape.heads);
  }
  return shape;
}

std::optional<int64_t> stated_hidden_dim(const ConfigKeys& keys) {
  return keys.count(
      {"hidden_size", "n_embd", "n_embed", "d_model", "dim", "model_dim", "embed_dim", "emb_dim"},
      kModelWidths);
}

}  // namespace ringbench
