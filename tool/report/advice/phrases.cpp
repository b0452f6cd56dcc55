#include "tool/report/advice/phrases.hpp"

#include <cctype>

#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"
#include "tool/report/numbers.hpp"
#include "tool/report/result_labels.hpp"

namespace ringbench {
namespace {

void add_experts_and_stages(std::vector<std::string>& sizes, const Candidate& candidate) {
  if (candidate.expert_parallel > 1) sizes.push_back(text("expert {}", candidate.expert_parallel));
  if (candidate.virtual_stages > 1)
    sizes.push_back(text("virtual stages {}", candidate.virtual_stages));
}

}  // namespace

std::string capitalized(std::string words) {
  if (!words.empty())
    words.front() = static_cast<char>(std::toupper(static_cast<unsigned char>(words.front())));
  return words;
}

std::string as_sentence(std::string words) {
  if (!words.empty() && !words.ends_with('.')) words += '.';
  return capitalized(std::move(words));
}

Paragraph wrapped_paragraph(std::string lead, std::string words, Tone lead_tone) {
  if (!lead.empty()) words.insert(0, " ");
  return {.lead = std::move(lead),
          .lead_tone = lead_tone,
          .words = std::move(words),
          .wrap = Wrap::hanging};
}

std::string gpus_and_tokens_text(const Recommendation& recommendation) {
  return text("{} and {} tokens", gpus_text(recommendation),
              abbreviated(recommendation.max_length));
}

std::string_view activity_of(const Recommendation& recommendation) {
  if (!recommendation.phase) return "this job";
  if (recommendation.phase == ModelPhase::train) return "training";
  return name_of(recommendation.phase);
}

// Those versions did not write a model's groups of layers either, of which it has at least one.
bool predates_whole_jobs(const Advice& advice) { return advice.model.groups.empty(); }

bool counted_whole_job(const Advice& advice) {
  const Candidate* leading = leading_candidate(advice);
  if (leading == nullptr) return advice.model.size.has_value();
  return leading->job_memory.has_value();
}

bool heuristic_cannot_run(const Recommendation& recommendation) {
  return recommendation.advice->heuristic_feasible == false;
}

const Candidate* leading_candidate(const Advice& advice) {
  if (advice.best) return &*advice.best;
  if (advice.closest) return &*advice.closest;
  return nullptr;
}

std::optional<int64_t> longest_length_shown(const Advice& advice) {
  if (advice.longest_length == 0 && !advice.closest) return {};
  return advice.longest_length;
}

std::string algorithm_text(const Candidate& candidate) {
  if (candidate.ranks == 1) return "unsharded";
  if (candidate.ulysses_size == 0) return candidate.algorithm;
  return text("{} {}x{}", candidate.algorithm, candidate.ulysses_size,
              candidate.ranks / candidate.ulysses_size);
}

std::string layout_text(const Candidate& candidate) {
  std::vector<std::string> sizes = {
      text("sequence {}", candidate.ranks), text("tensor {}", candidate.tensor_parallel),
      text("pipeline {}", candidate.pipeline_parallel), text("data {}", candidate.data_parallel)};
  add_experts_and_stages(sizes, candidate);
  return join(sizes);
}

std::vector<std::string> other_sizes_above_one(const Candidate& candidate) {
  std::vector<std::string> sizes;
  if (candidate.tensor_parallel > 1) sizes.push_back(text("tensor {}", candidate.tensor_parallel));
  if (candidate.pipeline_parallel > 1)
    sizes.push_back(text("pipeline {}", candidate.pipeline_parallel));
  if (candidate.data_parallel > 1) sizes.push_back(text("data {}", candidate.data_parallel));
  add_experts_and_stages(sizes, candidate);
  return sizes;
}

std::string short_layout_text(const Candidate& candidate) {
  std::vector<std::string> sizes = other_sizes_above_one(candidate);
  if (candidate.ranks > 1)
    sizes.insert(sizes.begin(),
                 text("sequence {} ({})", candidate.ranks, algorithm_text(candidate)));
  if (sizes.empty()) return "unsharded";
  return join(sizes);
}

std::optional<double> shown_bytes(const Candidate& candidate) {
  if (candidate.job_memory) return candidate.job_memory->total();
  if (candidate.memory) return candidate.memory->total();
  return {};
}

std::string_view time_source_text(const Candidate& candidate) {
  if (candidate.predicted_ms && !candidate.source) return name_of(TimeSource::modelled);
  return name_of(candidate.source);
}

std::optional<Speed> speed_of(const Candidate& candidate, std::optional<ModelPhase> phase) {
  if (phase == ModelPhase::decode && candidate.step_ms)
    return Speed{.figure = time_text(candidate.step_ms), .unit = "a token"};
  if (candidate.tokens_per_s_per_gpu)
    return Speed{.figure = rate_text(*candidate.tokens_per_s_per_gpu), .unit = "tokens/s a GPU"};
  if (!candidate.predicted_ms) return {};
  return Speed{.figure = time_text(candidate.predicted_ms),
               .unit = "an attention layer",
               .source = candidate.source.value_or(TimeSource::modelled)};
}

std::string speed_text(const Candidate& candidate, std::optional<ModelPhase> phase) {
  const std::optional<Speed> speed = speed_of(candidate, phase);
  if (!speed) return "";
  return text("{} {}", speed->figure, speed->unit);
}

std::string fit_word(Fit fit) {
  switch (fit) {
    case Fit::fits:
      return "Fits";
    case Fit::tight:
      return "Tight";
    case Fit::no:
      return "Does not fit";
    case Fit::unknown:
      return "Fit unknown";
  }
  __builtin_unreachable();
}

Tone fit_tone(Fit fit) {
  switch (fit) {
    case Fit::fits:
      return Tone::good;
    case Fit::no:
      return Tone::bad;
    case Fit::tight:
    case Fit::unknown:
      return Tone::strong;
  }
  __builtin_unreachable();
}

}  // namespace ringbench
