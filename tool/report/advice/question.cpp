#include "tool/report/advice/question.hpp"

#include <algorithm>
#include <map>

#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"
#include "tool/report/advice/attention_words.hpp"
#include "tool/report/numbers.hpp"
#include "tool/report/result_labels.hpp"

namespace ringbench {
namespace {

// "8.03 billion parameters"
std::string parameters_text(double parameters) {
  if (parameters < 1e9) return text("{} million parameters", three_digits_text(parameters / 1e6));
  return text("{} billion parameters", three_digits_text(parameters / 1e9));
}

std::string model_and_hardware_text(const Advice& advice) {
  const Model& model = advice.model;
  std::string words;
  if (!model.name.empty()) words = model.name + ": ";
  if (model.size) words += parameters_text(model.size->parameters()) + ", ";
  words += model_shape_text(model);
  if (const std::string masks = layer_masks_text(model); !masks.empty())
    words += text(" ({})", masks);
  if (model.other_layers > 0) words += text(" ({} without attention)", model.other_layers);
  for (const std::string& phrase : keys_and_queries_phrases(advice)) words += ", " + phrase;
  if (!advice.hardware.empty())
    words += text(", on {} in nodes of {}", advice.hardware, advice.gpus_per_node);
  return words + ".";
}

std::vector<std::string> training_flags(const JobOptions& options) {
  std::vector<std::string> flags = {text("--zero {}", options.zero),
                                    text("--finetune {}", name_of(options.finetune)),
                                    text("--loss {}", name_of(options.loss))};
  flags.emplace_back(options.recompute ? "--recompute" : "no --recompute");
  std::vector<std::string_view> offloaded;
  if (options.offload_optimizer) offloaded.push_back(name_of(Offload::optimizer));
  if (options.offload_activations) offloaded.push_back(name_of(Offload::activations));
  flags.push_back(offloaded.empty() ? "no --offload" : "--offload " + join(offloaded, ","));
  if (options.global_batch > 0) {
    flags.push_back(text("--global-batch {}", options.global_batch));
  } else {
    flags.emplace_back("any --global-batch");
  }
  return flags;
}

bool has_counted_job(const Recommendation& recommendation) {
  const Candidate* leading = leading_candidate(*recommendation.advice);
  return leading != nullptr && leading->job_memory && recommendation.advice->model.size;
}

using PhrasesOf = const std::vector<std::string>& (*)(const Recommendation&);

// Of the phrases that only some answers have, it keeps the `most_unshared` commonest.
std::vector<std::string> merged_phrases(RecommendationSpan recommendations, PhrasesOf phrases_of,
                                        size_t most_unshared) {
  std::vector<std::string> phrases;
  std::map<std::string, std::vector<const Recommendation*>> answers_with;
  for (const Recommendation& recommendation : recommendations) {
    for (const std::string& phrase : phrases_of(recommendation)) {
      if (!answers_with.contains(phrase)) phrases.push_back(phrase);
      answers_with[phrase].push_back(&recommendation);
    }
  }
  std::ranges::stable_sort(phrases, std::greater(),
                           [&](const std::string& phrase) { return answers_with[phrase].size(); });
  std::vector<std::string> merged;
  size_t unshared = 0;
  for (const std::string& phrase : phrases) {
    const std::vector<const Recommendation*>& answers = answers_with[phrase];
    if (answers.size() >= recommendations.size()) {
      merged.push_back(phrase);
    } else if (++unshared > most_unshared) {
      continue;
    } else if (answers.size() == 1) {
      merged.push_back(text("{}, for {}", phrase, gpus_and_tokens_text(*answers.front())));
    } else {
      merged.push_back(
          text("{}, in {} of the {} answers", phrase, answers.size(), recommendations.size()));
    }
  }
  if (unshared > most_unshared)
    merged.push_back(text("and {} more, which the answers in full give", unshared - most_unshared));
  return merged;
}

}  // namespace

void add_question(DocumentBlocks& blocks, RecommendationSpan recommendations) {
  const Advice& advice = *recommendations.front().advice;
  blocks.emplace_back(wrapped_paragraph("", model_and_hardware_text(advice)));
  add_job_options(blocks, recommendations);
}

void add_job_options(DocumentBlocks& blocks, RecommendationSpan recommendations) {
  if (std::ranges::none_of(recommendations, has_counted_job)) return;
  const Advice& advice = *recommendations.front().advice;
  const JobOptions& options = advice.options;
  std::vector<std::string> flags = {text("--weights {}", name_of(options.weights)),
                                    text("--kv-dtype {}", name_of(options.kv_dtype))};
  if (recommendations.front().phase == ModelPhase::train) flags = training_flags(options);
  flags.push_back(text("--batch {}", options.batch));
  flags.push_back(text("--goal {}", name_of(advice.goal)));
  blocks.emplace_back(wrapped_paragraph("", text("Options: {}.", join(flags))));
}

std::vector<std::string> merged_assumptions(RecommendationSpan recommendations) {
  constexpr size_t kMostUnshared = 4;
  const PhrasesOf assumptions_of = [](const Recommendation& recommendation) -> const auto& {
    return recommendation.advice->assumptions;
  };
  return merged_phrases(recommendations, assumptions_of, kMostUnshared);
}

std::vector<std::string> merged_warnings(RecommendationSpan recommendations) {
  const PhrasesOf warnings_of = [](const Recommendation& recommendation) -> const auto& {
    return recommendation.warnings;
  };
  return merged_phrases(recommendations, warnings_of, SIZE_MAX);
}

}  // namespace ringbench
