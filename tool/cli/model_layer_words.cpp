#include "tool/cli/model_layer_words.hpp"

#include "tool/base/lists.hpp"

namespace ringbench {
namespace {

std::string layers_text(const std::vector<int64_t>& layers) {
  constexpr size_t kMostRuns = 20;
  std::vector<std::string> runs;
  for (size_t first = 0, end = 0; first < layers.size(); first = end) {
    end = first + 1;
    while (end < layers.size() && layers[end] == layers[end - 1] + 1) ++end;
    runs.push_back(std::to_string(layers[first]));
    if (end > first + 1) runs.back() += text("-{}", layers[end - 1]);
  }
  if (runs.size() > kMostRuns) {
    runs.erase(runs.begin() + kMostRuns - 1, runs.end() - 1);
    runs.insert(runs.end() - 1, "...");
  }
  return text("{} ({})", counted(std::ssize(layers), "layer"), join(runs));
}

std::string kind_of_case_text(const Case& c) {
  std::vector<std::string> phrases;
  for (const std::string_view flag : {"heads", "head-dim", "window", "window-size", "chunk"}) {
    std::string phrase = field_label(*find_case_field(flag), c).phrase;
    if (!phrase.empty()) phrases.push_back(std::move(phrase));
  }
  if (!c.edges.has_window() && c.edges.chunk == 0) phrases.emplace_back("full attention");
  return join(phrases, ", ", " and ");
}

}  // namespace

std::string_view layer_kind_word(const LayerGroup& shape) {
  if (shape.window > 0) return "sliding";
  if (shape.chunk > 0) return "chunked";
  return "full";
}

std::vector<std::string> layer_kind_words() { return {"full", "sliding", "chunked"}; }

std::string kinds_text(const std::vector<AttentionKind>& kinds) {
  std::vector<std::string> phrases;
  phrases.reserve(kinds.size());
  for (const AttentionKind& kind : kinds)
    phrases.push_back(text("{} in {}", layer_kind_word(kind.shape), layers_text(kind.layers)));
  return join(phrases, ", ", " and ");
}

std::vector<std::string> notes_on_layers(const std::vector<LayersCase>& cases) {
  struct Claim {
    std::string words;
    std::vector<std::string> lengths;
  };
  std::vector<Claim> claims;
  std::vector<std::string> all_lengths;
  for (const LayersCase& one : cases) {
    const Case& c = one.c;
    const std::string words =
        text("a case with {} stands for {}", kind_of_case_text(c), layers_text(one.layers));
    auto claim = std::ranges::find(claims, words, &Claim::words);
    if (claim == claims.end()) claim = claims.insert(claim, {.words = words});
    add_once(claim->lengths, abbreviated(c.seq_len));
    add_once(all_lengths, abbreviated(c.seq_len));
  }

  std::vector<std::string> notes;
  for (const auto& [words, lengths] : claims) {
    if (lengths.size() == all_lengths.size()) {
      notes.push_back(words);
    } else {
      notes.push_back(text("at {} tokens, {}", join(lengths, ", ", " and "), words));
    }
  }
  return notes;
}

}  // namespace ringbench
