#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "tool/formats/configs/model_reading.hpp"

namespace ringbench {
namespace {

// The kinds of the first layers. A pattern that is shorter than the model repeats, and an empty one
// means that the keys which were tried do not give it.
using LayerPattern = std::vector<LayerKind>;

struct NamedLayerKind {
  std::string_view name;
  LayerKind kind;
};

// model_attention.cpp reads what sets the sparse and compressed kinds apart.
constexpr auto kLayerKindNames = std::to_array<NamedLayerKind>({
    {"full-attention", LayerKind::full},
    {"full", LayerKind::full},
    {"global", LayerKind::full},
    {"global-attention", LayerKind::full},
    {"indexed-attention", LayerKind::full},
    {"deepseek-sparse-attention", LayerKind::full},
    {"sliding-attention", LayerKind::sliding},
    {"sliding", LayerKind::sliding},
    {"local", LayerKind::sliding},
    {"local-attention", LayerKind::sliding},
    {"chunked-attention", LayerKind::chunked},
    {"compressed-sparse-attention", LayerKind::sliding},
    {"heavily-compressed-attention", LayerKind::sliding},
    {"linear-attention", LayerKind::recurrent},
    {"mamba", LayerKind::recurrent},
    {"recurrent", LayerKind::recurrent},
    {"conv", LayerKind::recurrent},
    {"hybrid", LayerKind::hybrid},
    {"mlp", LayerKind::mlp},
    {"moe", LayerKind::experts},
});

// The last of every `period` layers is full, and the others are `usual`.
LayerPattern full_every(int64_t period, LayerKind usual) {
  LayerPattern pattern(period, usual);
  pattern.back() = LayerKind::full;
  return pattern;
}

class LayerReader {
 public:
  explicit LayerReader(ModelReading& reading)
      : reading_(reading), keys_(reading.keys), flags_(reading.flags), family_(reading.type) {}

  LayerKinds read() {
    // Files often give the layers in two ways, of which only the first is read.
    keys_.pass_over({"sliding_window", "sliding_window_size", "attention_window_size",
                     "sliding_window_pattern", "global_attn_every_n_layers", "max_window_layers",
                     "no_rope_layers", "hybrid_layer_pattern", "hybrid_override_pattern",
                     "attn_type_list", "full_attention_interval", "full_attn_idxs",
                     "attention_types", "layer_switch"});
    if (family_.starts_with("modernbert")) keys_.pass_over({"local_attention"});
    layers_ = layers();
    window_ = window();
    chunk_ = chunk();
    LayerPattern kinds = pattern();
    // The patterns tell local layers from full ones, and call the local ones sliding.
    if (window_ == 0 && chunk_ > 0)
      std::ranges::replace(kinds, LayerKind::sliding, LayerKind::chunked);
    if (std::ranges::count(kinds, LayerKind::chunked) > 0 && chunk_ == 0) {
      if (!flags_.chunk) keys_.refuse_missing("attention_chunk_size", "chunk");
      chunk_ = *flags_.chunk;
    }
    if (std::ranges::count(kinds, LayerKind::sliding) > 0 && window_ == 0 &&
        !window_switched_off()) {
      if (!flags_.window) keys_.refuse_missing("sliding_window", "window");
      window_ = *flags_.window;
    }
    if (window_ == 0) std::ranges::replace(kinds, LayerKind::sliding, LayerKind::full);

    LayerKinds result{.window = window_, .chunk = chunk_};
    for (int64_t layer = 0; layer < layers_; ++layer)
      result.kinds.push_back(kinds[layer % kinds.size()]);
    return result;
  }

 private:
  std::vector<ConfigKeys::Entry> list_of_kinds() const {
    return keys_.items({"layer_types", "layers_block_type", "attention_layers", "block_types"});
  }

  int64_t layers() const {
    if (const auto count = stated_layers(keys_)) return *count;
    const int64_t listed = std::ssize(list_of_kinds());
    if (listed > 0 && listed <= kMaxLayers) return listed;
    if (!flags_.layers) keys_.refuse_missing("num_hidden_layers", "layers");
    return *flags_.layers;
  }

  // Qwen's files give a window even where the model does not use it.
  bool window_switched_off() const {
    const bool on_by_default = !family_.starts_with("qwen");
    return !keys_.is_on({"use_sliding_window"}).value_or(on_by_default);
  }

  // The number that the file gives for a window, or 0 if it gives none.
  int64_t stated_window() const {
    if (const auto entry =
            keys_.find({"sliding_window", "sliding_window_size", "attention_window_size"})) {
      // Files say that there is no window with Infinity, false, -1 or 0.
      if (*entry->value == "Infinity" || *entry->value == false) return 0;
      const int64_t window = keys_.count_of(*entry, {.least = -1, .most = int64_t{1} << 40});
      return std::max<int64_t>(window, 0);
    }
    if (family_ == "gpt-neo") return keys_.count({"window_size"}, {.most = kMaxLength}).value_or(0);
    if (family_.starts_with("modernbert"))
      return keys_.count({"local_attention"}, {.most = kMaxLength}).value_or(128) / 2;
    return 0;
  }

  // A query sees keys that are less than this far away. It is 0 if there is no window.
  int64_t window() const {
    if (window_switched_off() || family_ == "llama4") return 0;
    const int64_t stated = stated_window();
    if (stated == 0) return 0;
    // ModernBERT counts the keys on one side of the query, and a bidirectional Gemma those on both.
    if (family_ == "modernbert") return stated + 1;
    if (is_bidirectional_gemma(keys_)) return stated / 2 + 1;
    return stated;
  }

  int64_t chunk() const {
    const auto size = keys_.count({"attention_chunk_size"}, {.least = -1, .most = kMaxLength});
    return std::max<int64_t>(size.value_or(0), 0);
  }

  bool has_local_layers() const { return window_ > 0 || chunk_ > 0; }

  // The result is never empty.
  LayerPattern pattern() {
    if (LayerPattern listed = listed_pattern(); !listed.empty()) return listed;
    if (LayerPattern hybrid = hybrid_pattern(); !hybrid.empty()) return hybrid;
    if (!has_local_layers()) return {LayerKind::full};
    if (LayerPattern stated = stated_window_pattern(); !stated.empty()) return stated;
    return default_window_pattern();
  }

  LayerKind kind_named(const ConfigKeys::Entry& entry) const {
    const std::string name = canonical(plain_text(*entry.value));
    if (name == "attention") return has_local_layers() ? LayerKind::sliding : LayerKind::full;
    const auto* named = std::ranges::find(kLayerKindNames, name, &NamedLayerKind::name);
    if (named != kLayerKindNames.end()) return named->kind;
    keys_.expected(entry, "a list of kinds such as full_attention and sliding_attention");
  }

  LayerPattern listed_pattern() const {
    const std::vector<ConfigKeys::Entry> list = list_of_kinds();
    LayerPattern pattern;
    for (const ConfigKeys::Entry& item : list) pattern.push_back(kind_named(item));
    if (!list.empty()) note_if_short(list.front().key, pattern);
    return pattern;
  }

  void note_if_short(std::string_view key, const LayerPattern& pattern) const {
    if (pattern.empty() || std::ssize(pattern) >= layers_) return;
    reading_.notes.push_back(text("{} lists {} of {}, so it repeats", quote(key), pattern.size(),
                                  counted(layers_, "layer")));
  }

  // Nemotron-H has a letter for each layer.
  LayerPattern lettered_pattern() const {
    constexpr std::string_view kLetters = "*m-e";
    constexpr std::array kKinds = {LayerKind::full, LayerKind::recurrent, LayerKind::mlp,
                                   LayerKind::experts};
    const auto entry = keys_.find({"hybrid_override_pattern"});
    if (!entry) return {};
    LayerPattern pattern;
    for (const char letter : keys_.word_of(*entry)) {
      const size_t at = kLetters.find(letter);
      if (at == std::string_view::npos) keys_.expected(*entry, "made of M, E, * and -");
      pattern.push_back(kKinds[at]);
    }
    note_if_short(entry->key, pattern);
    return pattern;
  }

  // What the numbers mean in a list that has a 0 or a 1 for each layer.
  struct BitMeanings {
    LayerKind zero;
    LayerKind one;
  };

  LayerPattern pattern_of_bits(std::string_view key, BitMeanings meanings) const {
    LayerPattern pattern;
    for (const ConfigKeys::Entry& item : keys_.items({key}))
      pattern.push_back(keys_.count_of(item, kZeroOrOne) == 0 ? meanings.zero : meanings.one);
    note_if_short(key, pattern);
    return pattern;
  }

  // `list` has the numbers of the layers that have attention, of which the lowest is
  // `first_number`.
  LayerPattern full_at_numbers(const ConfigKeys::Entry& list, int64_t first_number) const {
    const CountRange numbers{.least = first_number, .most = kMaxLayers};
    LayerPattern pattern(layers_, LayerKind::recurrent);
    for (const Json& item : *list.value) {
      const int64_t layer =
          keys_.count_of({.key = list.key, .value = &item}, numbers) - first_number;
      if (layer < layers_) pattern[layer] = LayerKind::full;
    }
    return pattern;
  }

  // The pattern of a model that mixes attention with recurrent layers.
  LayerPattern hybrid_pattern() const {
    LayerPattern pattern =
        pattern_of_bits("attn_type_list", {.zero = LayerKind::recurrent, .one = LayerKind::full});
    if (pattern.empty()) pattern = lettered_pattern();
    if (!pattern.empty()) return pattern;

    if (const auto period = keys_.count({"full_attention_interval"}, kLayerCounts))
      return full_every(*period, LayerKind::recurrent);
    if (const auto period = keys_.count({"attn_layer_period"}, kLayerCounts)) {
      const auto offset = keys_.count({"attn_layer_offset"}, {.least = 0, .most = *period - 1});
      pattern.assign(*period, LayerKind::recurrent);
      pattern[offset.value_or(0)] = LayerKind::full;
      return pattern;
    }
    if (const auto list = keys_.find({"attn_layer_indices", "full_attn_idxs"}))
      return full_at_numbers(*list, /*first_number=*/0);
    if (family_ == "falcon-h1") return {LayerKind::hybrid};
    const auto linear = keys_.find({"linear_attn_config"});
    if (!linear || !linear->value->contains("full_attn_layers")) return {};
    return full_at_numbers({.key = linear->key, .value = &linear->value->at("full_attn_layers")},
                           /*first_number=*/1);
  }

  // Which layers have the window, if a key says so.
  LayerPattern stated_window_pattern() const {
    if (const auto entry =
            keys_.find({"sliding_window_pattern", "global_attn_every_n_layers", "layer_switch"})) {
      // The value is either a period, or a letter for each layer: L for local and G for global.
      const std::string letters = canonical(plain_text(*entry->value));
      LayerPattern pattern;
      if (!letters.empty() && letters.find_first_not_of("lg") == std::string::npos) {
        for (const char letter : letters)
          pattern.push_back(letter == 'g' ? LayerKind::full : LayerKind::sliding);
        return pattern;
      }
      pattern = full_every(keys_.count_of(*entry, kLayerCounts), LayerKind::sliding);
      if (family_.starts_with("modernbert")) std::ranges::reverse(pattern);
      return pattern;
    }
    constexpr BitMeanings kOneSlides{.zero = LayerKind::full, .one = LayerKind::sliding};
    if (family_ == "llama4") return pattern_of_bits("no_rope_layers", kOneSlides);
    const auto border = keys_.count({"max_window_layers"}, kLayerNumbers);
    if (!border || family_ == "qwen3-moe")
      return pattern_of_bits("hybrid_layer_pattern", kOneSlides);

    LayerPattern pattern(layers_, LayerKind::full);
    for (int64_t layer = 0; layer < layers_; ++layer) {
      bool slides = layer >= *border;
      if (family_ == "qwen2-moe") slides = layer < *border && layer % 2 == 0;
      if (slides) pattern[layer] = LayerKind::sliding;
    }
    return pattern;
  }

  // Which layers have the window, if no key says so.
  LayerPattern default_window_pattern() {
    if (const auto period = reading_.family.full_period) {
      if (*period == 0) return {LayerKind::sliding};
      return full_every(*period, LayerKind::sliding);
    }
    if (flags_.sliding_layers) return {LayerKind::sliding};  // The caller then applies the flag.
    if (keys_.word({"cache_implementation"}) == "hybrid" || family_ == "gpt-neo")
      keys_.refuse_missing("layer_types", "sliding-layers");
    reading_.notes.push_back(text("{} has no layer_types, so every layer has its {}", keys_.what(),
                                  window_ > 0 ? "window" : "chunk"));
    return {LayerKind::sliding};
  }

  ModelReading& reading_;
  const ConfigKeys& keys_;
  const ModelFlags& flags_;
  const std::string& family_;
  int64_t layers_ = 0;
  int64_t window_ = 0;
  int64_t chunk_ = 0;
};

}  // namespace

LayerKinds read_layer_kinds(ModelReading& reading) { return LayerReader(reading).read(); }

// With "vision", only an image's tokens see one another.
bool is_bidirectional_gemma(const ConfigKeys& keys) {
  const auto entry = keys.find({"use_bidirectional_attention"});
  if (!entry || *entry->value == "vision") return false;
  return *entry->value == "all" || keys.is_on({"use_bidirectional_attention"}) == true;
}

std::optional<int64_t> stated_layers(const ConfigKeys& keys) {
  return keys.count({"num_hidden_layers", "n_layer", "n_layers", "num_layers",
                     "num_transformer_layers", "decoder_layers"},
                    kLayerCounts);
}

}  // namespace ringbench
