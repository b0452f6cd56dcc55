#include "tool/report/advice/attention_words.hpp"

#include <algorithm>
#include <numeric>

#include "tool/base/lists.hpp"
#include "tool/base/text.hpp"

namespace ringbench {
namespace {

std::vector<std::string> mask_phrases_of(const LayerGroup& group) {
  std::vector<std::string> phrases;
  if (group.window_size) {
    phrases.push_back(
        text("with a window size of ({}, {})", group.window_size.left, group.window_size.right));
  } else if (group.window > 0) {
    phrases.push_back(text("with a window of {}", grouped(group.window)));
  }
  if (group.chunk > 0) phrases.push_back(text("in chunks of {}", grouped(group.chunk)));
  if (group.block_causal > 0)
    phrases.push_back(text("causal by blocks of {}", grouped(group.block_causal)));
  return phrases;
}

}  // namespace

std::string layer_masks_text(const Model& model) {
  // An older file has no groups.
  std::vector<LayerGroup> groups = model.groups;
  if (groups.empty()) groups.push_back({.count = model.sliding_layers, .window = model.window});
  std::vector<std::string> phrases;
  for (const LayerGroup& group : groups) {
    for (const std::string& phrase : mask_phrases_of(group)) add_once(phrases, phrase);
  }
  for (std::string& phrase : phrases) {
    double layers = 0;  // A file's counts may add up to more than 64 bits hold.
    for (const LayerGroup& group : groups) {
      if (std::ranges::count(mask_phrases_of(group), phrase) > 0)
        layers += static_cast<double>(group.count);
    }
    phrase = text("{:.0f} {}", layers, phrase);
  }
  return join(phrases, ", ");
}

std::vector<std::string> keys_and_queries_phrases(const Advice& advice) {
  const JobOptions& options = advice.options;
  std::vector<std::string> phrases;
  if (std::ranges::any_of(advice.model.groups, &LayerGroup::latent)) phrases.emplace_back("latent");
  if (options.kv_dtype == DType::fp8) phrases.emplace_back("fp8 keys and values");
  if (const std::vector<int64_t>& queries = options.query_documents; !queries.empty()) {
    phrases.push_back(text("queries for {} of {}",
                           counted(std::reduce(queries.begin(), queries.end()), "token"),
                           counted(std::ssize(queries), "document")));
  }
  if (options.align == CausalAlign::top_left) phrases.emplace_back("aligned top-left");
  return phrases;
}

std::string local_layers_sweep_text(const Model& model, ModelPhase phase) {
  const auto found = std::ranges::find_if(model.groups, &LayerGroup::is_local);
  const LayerGroup group =
      found == model.groups.end() ? LayerGroup{.window = model.window} : *found;
  if (!group.is_local()) return "";
  const std::string layers = group.window > 0 ? "for the sliding layers" : "for the chunked layers";
  if (phase == ModelPhase::decode)
    return text("{}, use --seq-len {}", layers, group.local_keys(INT64_MAX));
  std::string words = layers + ", add";
  if (group.window_size) {
    words += text(" --window-size {},{}", group.window_size.left, group.window_size.right);
  } else if (group.window > 0) {
    words += text(" --window {}", group.window);
  }
  if (group.chunk > 0) words += text(" --chunk {}", group.chunk);
  return words;
}

}  // namespace ringbench
