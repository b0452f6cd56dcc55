#include "tool/formats/configs/model_layers.hpp"

#include <array>
#include <nlohmann/json.hpp>

namespace ringbench {
namespace {

// An `other` layer has no attention. It may be recurrent, for example.
enum class LayerKind { full, sliding, other };

// The kinds of the first layers. A pattern that is shorter than the model repeats, and an empty one
// means that the keys which were tried do not give it.
using LayerPattern = std::vector<LayerKind>;

constexpr CountRange kLayerCounts{.most = kMaxLayers};

// Unless a key says otherwise, a family has full attention in the last of every `period` layers,
// and a window in the others. With a period of 0, every layer has the window.
struct FamilyPeriod {
  std::string_view type;
  int64_t period;
};

constexpr auto kFamilyPeriods = std::to_array<FamilyPeriod>({
    {.type = "gemma2", .period = 2},
    {.type = "gpt-oss", .period = 2},
    {.type = "cohere2", .period = 4},
    {.type = "olmo3", .period = 4},
    {.type = "exaone4", .period = 4},
    {.type = "llama4-text", .period = 4},
    {.type = "gemma3n-text", .period = 5},
    {.type = "gemma3", .period = 6},
    {.type = "gemma3-text", .period = 6},
    {.type = "mistral", .period = 0},
    {.type = "mixtral", .period = 0},
    {.type = "phi3", .period = 0},
    {.type = "starcoder2", .period = 0},
    {.type = "qwen3-moe", .period = 0},
});

// The last of every `period` layers is full, and the others are `usual`.
LayerPattern full_every(int64_t period, LayerKind usual) {
  LayerPattern pattern(period, usual);
  pattern.back() = LayerKind::full;
  return pattern;
}

// The layers whose letter is `full` have full attention, and the others are `usual`.
LayerPattern full_at_letter(std::string_view letters, char full, LayerKind usual) {
  LayerPattern pattern;
  for (const char letter : letters) pattern.push_back(letter == full ? LayerKind::full : usual);
  return pattern;
}

bool contains_any(std::string_view name, ConfigKeys::Names parts) {
  for (const std::string_view part : parts) {
    if (name.find(part) != std::string_view::npos) return true;
  }
  return false;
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
    const LayerPattern kinds = pattern();
    for (int64_t layer = 0; layer < model_.layers; ++layer) {
      const LayerKind kind = kinds[layer % kinds.size()];
      if (kind == LayerKind::sliding) ++model_.sliding_layers;
      if (kind == LayerKind::other) ++model_.other_layers;
    }
    if (model_.sliding_layers > 0 && model_.window == 0 && !window_switched_off()) {
      if (!flags_.window) keys_.refuse_missing("sliding_window", "window");
      model_.window = *flags_.window;
    }
    if (model_.window == 0) model_.sliding_layers = 0;
    if (model_.sliding_layers == 0) model_.window = 0;
    if (model_.other_layers == model_.layers) refuse("{} has no attention layer", keys_.what());
    if (keys_.find({"index_topk"})) notes_.emplace_back("sparse attention is costed as dense");
  }

 private:
  // The key that lists each layer's kind by name, unless it is absent or its list is empty.
  std::optional<ConfigKeys::Entry> list_of_kinds() const {
    auto list = keys_.find({"layer_types", "layers_block_type", "attention_layers", "block_types"});
    if (!list) return {};
    if (!list->value->is_array()) keys_.expected(*list, "a list of each layer's kind");
    if (list->value->empty()) return {};
    return list;
  }

  int64_t layers() const {
    const auto count = keys_.count({"num_hidden_layers", "n_layer", "n_layers", "num_layers",
                                    "num_transformer_layers", "decoder_layers"},
                                   kLayerCounts);
    if (count) return *count;
    if (const auto list = list_of_kinds(); list && std::ssize(*list->value) <= kMaxLayers)
      return std::ssize(*list->value);
    if (!flags_.layers) keys_.refuse_missing("num_hidden_layers", "layers");
    return *flags_.layers;
  }

  // Qwen's files give a window even where the model does not use it.
  bool window_switched_off() const {
    const bool on_by_default = !family_.starts_with("qwen");
    return !keys_.is_on({"use_sliding_window"}).value_or(on_by_default);
  }

  // The window in keys, or 0 if there is none.
  int64_t window() {
    if (window_switched_off()) return 0;
    if (const auto entry =
            keys_.find({"sliding_window", "sliding_window_size", "attention_window_size"})) {
      // Files say that there is no window with Infinity, false, -1 or 0.
      if (*entry->value == "Infinity" || *entry->value == false) return 0;
      const int64_t window = keys_.count_of(*entry, {.least = -1, .most = int64_t{1} << 40});
      return std::max<int64_t>(window, 0);
    }
    if (family_ == "gpt-neo") return keys_.count({"window_size"}, {.most = kMaxLength}).value_or(0);
    const auto chunk = keys_.count({"attention_chunk_size"}, {.most = kMaxLength});
    if (chunk) notes_.emplace_back("a chunked layer is costed as a window of the chunk's size");
    return chunk.value_or(0);
  }

  // The result is never empty.
  LayerPattern pattern() {
    if (LayerPattern listed = listed_pattern(); !listed.empty()) return listed;
    if (LayerPattern hybrid = hybrid_pattern(); !hybrid.empty()) return hybrid;
    if (model_.window == 0) return {LayerKind::full};
    if (LayerPattern stated = stated_window_pattern(); !stated.empty()) return stated;
    return default_window_pattern();
  }

  LayerKind kind_named(const ConfigKeys::Entry& entry) const {
    std::string name;
    if (entry.value->is_string()) name = canonical(plain_text(*entry.value));
    if (contains_any(name, {"sliding", "local", "chunked"})) return LayerKind::sliding;
    if (contains_any(name, {"linear", "mamba", "recurrent", "conv", "mlp", "moe"}))
      return LayerKind::other;
    if (name == "attention" && model_.window > 0) return LayerKind::sliding;
    if (contains_any(name, {"full", "global", "attention", "hybrid"})) return LayerKind::full;
    keys_.expected(entry, "a list of kinds such as full_attention and sliding_attention");
  }

  LayerPattern listed_pattern() const {
    const auto list = list_of_kinds();
    if (!list) return {};
    LayerPattern pattern;
    for (const Json& item : *list->value)
      pattern.push_back(kind_named({.key = list->key, .value = &item}));
    return pattern;
  }

  // What the numbers mean in a list that has a 0 or a 1 for each layer.
  struct BitMeanings {
    LayerKind zero;
    LayerKind one;
  };

  LayerPattern pattern_of_bits(std::string_view key, BitMeanings meanings) const {
    const auto list = keys_.find({key});
    if (!list || !list->value->is_array()) return {};
    LayerPattern pattern;
    for (const Json& item : *list->value) {
      const int64_t bit =
          keys_.count_of({.key = list->key, .value = &item}, {.least = 0, .most = 1});
      pattern.push_back(bit == 0 ? meanings.zero : meanings.one);
    }
    return pattern;
  }

  // `list` has the numbers of the layers that have attention, of which the lowest is
  // `first_number`.
  LayerPattern full_at_numbers(const ConfigKeys::Entry& list, int64_t first_number) const {
    const CountRange numbers{.least = first_number, .most = kMaxLayers};
    LayerPattern pattern(model_.layers, LayerKind::other);
    for (const Json& item : *list.value) {
      const int64_t layer =
          keys_.count_of({.key = list.key, .value = &item}, numbers) - first_number;
      if (layer < model_.layers) pattern[layer] = LayerKind::full;
    }
    return pattern;
  }

  // The pattern of a model that mixes attention with recurrent layers.
  LayerPattern hybrid_pattern() const {
    LayerPattern pattern =
        pattern_of_bits("attn_type_list", {.zero = LayerKind::other, .one = LayerKind::full});
    const LayerPattern lettered =
        full_at_letter(keys_.word({"hybrid_override_pattern"}), '*', LayerKind::other);
    pattern.insert(pattern.end(), lettered.begin(), lettered.end());
    if (!pattern.empty()) return pattern;

    if (const auto period = keys_.count({"full_attention_interval"}, kLayerCounts))
      return full_every(*period, LayerKind::other);
    if (const auto period = keys_.count({"attn_layer_period"}, kLayerCounts)) {
      const auto offset = keys_.count({"attn_layer_offset"}, {.least = 0, .most = *period - 1});
      pattern.assign(*period, LayerKind::other);
      pattern[offset.value_or(0)] = LayerKind::full;
      return pattern;
    }
    if (const auto list = keys_.find({"attn_layer_indices", "full_attn_idxs"}))
      return full_at_numbers(*list, /*first_number=*/0);
    const auto linear = keys_.find({"linear_attn_config"});
    if (!linear || !linear->value->contains("full_attn_layers")) return {};
    return full_at_numbers({.key = linear->key, .value = &linear->value->at("full_attn_layers")},
                           /*first_number=*/1);
  }

  // Which layers have the window, if a key says so.
  LayerPattern stated_window_pattern() const {
    if (const auto entry = keys_.find({"sliding_window_pattern", "global_attn_every_n_layers"})) {
      // The value is either a period, or a letter for each layer: L for local and G for global.
      std::string letters;
      if (entry->value->is_string()) letters = keys_.word({entry->key});
      if (!letters.empty() && letters.find_first_not_of("lg") == std::string::npos)
        return full_at_letter(letters, 'g', LayerKind::sliding);
      return full_every(keys_.count_of(*entry, kLayerCounts), LayerKind::sliding);
    }
    constexpr BitMeanings kOneSlides{.zero = LayerKind::full, .one = LayerKind::sliding};
    if (family_ == "llama4-text") return pattern_of_bits("no_rope_layers", kOneSlides);
    const auto border = keys_.count({"max_window_layers"}, {.least = 0, .most = kMaxLayers});
    if (!border || family_ == "qwen3-moe")
      return pattern_of_bits("hybrid_layer_pattern", kOneSlides);

    LayerPattern pattern(model_.layers, LayerKind::full);
    for (int64_t layer = 0; layer < model_.layers; ++layer) {
      bool slides = layer >= *border;
      if (family_ == "qwen2-moe") slides = layer < *border && layer % 2 == 0;
      if (slides) pattern[layer] = LayerKind::sliding;
    }
    return pattern;
  }

  // Which layers have the window, if no key says so.
  LayerPattern default_window_pattern() {
    for (const FamilyPeriod& family : kFamilyPeriods) {
      if (family.type != family_) continue;
      if (family.period == 0) return {LayerKind::sliding};
      return full_every(family.period, LayerKind::sliding);
    }
    if (flags_.sliding_layers) return {LayerKind::sliding};  // The caller then applies the flag.
    if (keys_.word({"cache_implementation"}) == "hybrid" || family_ == "gpt-neo")
      keys_.refuse_missing("layer_types", "sliding-layers");
    notes_.push_back(text("{} has no layer_types, so every layer has its window", keys_.what()));
    return {LayerKind::sliding};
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
