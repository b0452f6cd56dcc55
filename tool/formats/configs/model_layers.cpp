#include "tool/formats/configs/model_layers.hpp"

#include <array>

namespace ringbench {
namespace {

enum class Kind { full, sliding, other };

using Kinds = std::vector<Kind>;  // repeated, if it is shorter than the model

// Families that slide all but the last of every so many layers, unless a key says otherwise. With
// 0 they slide in every layer.
constexpr auto kPeriods = std::to_array<std::pair<std::string_view, int64_t>>({
    {"gemma2", 2},
    {"gpt-oss", 2},
    {"cohere2", 4},
    {"olmo3", 4},
    {"exaone4", 4},
    {"llama4-text", 4},
    {"gemma3n-text", 5},
    {"gemma3", 6},
    {"gemma3-text", 6},
    {"mistral", 0},
    {"mixtral", 0},
    {"phi3", 0},
    {"starcoder2", 0},
    {"qwen3-moe", 0},
});

Kinds every(int64_t period, Kind usual) {
  Kinds kinds(period, usual);
  kinds.back() = Kind::full;
  return kinds;
}

class LayerReader {
 public:
  LayerReader(const ConfigKeys& keys, const ModelFlags& flags, ModelConfig& config)
      : keys_(keys),
        flags_(flags),
        model_(config.model),
        notes_(config.layer_notes),
        family_(keys.word({"model_type"})) {}

  void read() {
    model_.layers = layers();
    model_.window = window();
    Kinds kinds = listed_kinds();
    if (kinds.empty()) kinds = hybrid_kinds();
    if (kinds.empty()) kinds = model_.window > 0 ? sliding_kinds() : Kinds{Kind::full};
    for (int64_t i = 0; i < model_.layers; ++i) {
      model_.sliding_layers += kinds[i % kinds.size()] == Kind::sliding ? 1 : 0;
      model_.other_layers += kinds[i % kinds.size()] == Kind::other ? 1 : 0;
    }
    if (model_.sliding_layers > 0 && model_.window == 0 && !switched_off()) {
      if (!flags_.window) keys_.lacks("sliding_window", "window");
      model_.window = *flags_.window;
    }
    if (model_.window == 0) model_.sliding_layers = 0;
    if (model_.sliding_layers == 0) model_.window = 0;
    if (model_.other_layers == model_.layers) refuse("{} has no attention layer", keys_.what());
    if (keys_.find({"index_topk"})) notes_.emplace_back("sparse attention is costed as dense");
  }

 private:
  std::optional<ConfigKeys::Entry> list_of_kinds() const {
    const auto list =
        keys_.find({"layer_types", "layers_block_type", "attention_layers", "block_types"});
    if (list && !list->value->is_array()) keys_.expected(*list, "a list of each layer's kind");
    return list && !list->value->empty() ? list : std::nullopt;
  }

  int64_t layers() const {
    const auto count = keys_.count({"num_hidden_layers", "n_layer", "n_layers", "num_layers",
                                    "num_transformer_layers", "decoder_layers"},
                                   kMaxLayers);
    if (count) return *count;
    if (const auto list = list_of_kinds(); list && std::ssize(*list->value) <= kMaxLayers)
      return std::ssize(*list->value);
    if (!flags_.layers) keys_.lacks("num_hidden_layers", "layers");
    return *flags_.layers;
  }

  bool switched_off() const {
    return !keys_.is_on({"use_sliding_window"}).value_or(!family_.starts_with("qwen"));
  }

  int64_t window() {
    if (switched_off()) return 0;
    if (const auto entry =
            keys_.find({"sliding_window", "sliding_window_size", "attention_window_size"})) {
      if (*entry->value == "Infinity" || *entry->value == false) return 0;
      return std::max<int64_t>(keys_.count(*entry, int64_t{1} << 40, -1), 0);  // -1 and 0 are off
    }
    if (family_ == "gpt-neo") return keys_.count({"window_size"}, kMaxLength).value_or(0);
    const auto chunk = keys_.count({"attention_chunk_size"}, kMaxLength);
    if (chunk) notes_.emplace_back("a chunked layer is costed as a window of the chunk's size");
    return chunk.value_or(0);
  }

  Kind kind_named(const ConfigKeys::Entry& entry) const {
    const std::string name =
        entry.value->is_string() ? canonical(entry.value->get<std::string>()) : "";
    const auto has = [&](ConfigKeys::Names parts) {
      return std::ranges::any_of(parts,
                                 [&](auto part) { return name.find(part) != std::string::npos; });
    };
    if (has({"sliding", "local", "chunked"})) return Kind::sliding;
    if (has({"linear", "mamba", "recurrent", "conv", "mlp", "moe"})) return Kind::other;
    if (name == "attention" && model_.window > 0) return Kind::sliding;
    if (has({"full", "global", "attention", "hybrid"})) return Kind::full;
    keys_.expected(entry, "a list of kinds such as full_attention and sliding_attention");
  }

  Kinds listed_kinds() const {
    const auto list = list_of_kinds();
    if (!list) return {};
    Kinds kinds;
    for (const Json& item : *list->value) kinds.push_back(kind_named({list->key, &item}));
    return kinds;
  }

  // From a list with a number for each layer, in which 0 stands for one kind.
  Kinds marked(std::string_view name, Kind zero, Kind otherwise) const {
    const auto list = keys_.find({name});
    if (!list || !list->value->is_array()) return {};
    Kinds kinds;
    for (const Json& item : *list->value)
      kinds.push_back(keys_.count({list->key, &item}, 1, 0) == 0 ? zero : otherwise);
    return kinds;
  }

  // Of models that mix attention with recurrent layers.
  Kinds hybrid_kinds() const {
    Kinds kinds = marked("attn_type_list", Kind::other, Kind::full);
    for (const char letter : keys_.word({"hybrid_override_pattern"}))
      kinds.push_back(letter == '*' ? Kind::full : Kind::other);
    if (!kinds.empty()) return kinds;
    if (const auto period = keys_.count({"full_attention_interval"}, kMaxLayers))
      return every(*period, Kind::other);
    if (const auto period = keys_.count({"attn_layer_period"}, kMaxLayers)) {
      kinds.assign(*period, Kind::other);
      kinds[keys_.count({"attn_layer_offset"}, *period - 1, 0).value_or(0)] = Kind::full;
      return kinds;
    }
    if (const auto list = keys_.find({"attn_layer_indices", "full_attn_idxs"}))
      return full_at(*list, 0);
    const auto linear = keys_.find({"linear_attn_config"});
    if (!linear || !linear->value->contains("full_attn_layers")) return {};
    return full_at({linear->key, &linear->value->at("full_attn_layers")}, 1);
  }

  // From the numbers of the layers that have attention, counted from `first`.
  Kinds full_at(const ConfigKeys::Entry& list, int64_t first) const {
    Kinds kinds(model_.layers, Kind::other);
    for (const Json& item : *list.value) {
      const int64_t index = keys_.count({list.key, &item}, kMaxLayers, first) - first;
      if (index < model_.layers) kinds[index] = Kind::full;
    }
    return kinds;
  }

  // From a key that gives the pattern, if there is one.
  Kinds patterned_kinds() const {
    if (const auto entry = keys_.find({"sliding_window_pattern", "global_attn_every_n_layers"})) {
      const std::string letters = entry->value->is_string() ? keys_.word({entry->key}) : "";
      if (letters.empty() || letters.find_first_not_of("lg") != std::string::npos)
        return every(keys_.count(*entry, kMaxLayers), Kind::sliding);
      Kinds kinds;
      for (const char letter : letters) kinds.push_back(letter == 'l' ? Kind::sliding : Kind::full);
      return kinds;
    }
    if (family_ == "llama4-text") return marked("no_rope_layers", Kind::full, Kind::sliding);
    const auto border = keys_.count({"max_window_layers"}, kMaxLayers, 0);
    if (!border || family_ == "qwen3-moe")
      return marked("hybrid_layer_pattern", Kind::full, Kind::sliding);
    Kinds kinds;
    for (int64_t i = 0; i < model_.layers; ++i) {
      const bool slides = family_ == "qwen2-moe" ? i < *border && i % 2 == 0 : i >= *border;
      kinds.push_back(slides ? Kind::sliding : Kind::full);
    }
    return kinds;
  }

  Kinds sliding_kinds() {
    if (Kinds kinds = patterned_kinds(); !kinds.empty()) return kinds;
    for (const auto& [family, period] : kPeriods) {
      if (family == family_)
        return period > 0 ? every(period, Kind::sliding) : Kinds{Kind::sliding};
    }
    if (flags_.sliding_layers) return {Kind::sliding};  // which the flag then corrects
    if (keys_.word({"cache_implementation"}) == "hybrid" || family_ == "gpt-neo")
      keys_.lacks("layer_types", "sliding-layers");
    notes_.push_back(text("{} has no layer_types, so every layer has its window", keys_.what()));
    return {Kind::sliding};
  }

  const ConfigKeys& keys_;
  const ModelFlags& flags_;
  Model& model_;
  std::vector<std::string>& notes_;
  std::string family_;
};

}  // namespace

void read_layers(const ConfigKeys& keys, const ModelFlags& flags, ModelConfig& config) {
  LayerReader(keys, flags, config).read();
}

}  // namespace ringbench
