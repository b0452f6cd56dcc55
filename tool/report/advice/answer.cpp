#include "tool/report/advice/answer.hpp"

#include <algorithm>

#include "tool/base/text.hpp"
#include "tool/report/advice/memory.hpp"
#include "tool/report/numbers.hpp"
#include "tool/report/result_labels.hpp"

namespace ringbench {
namespace {

void add_plain_sentence(DocumentBlocks& blocks, std::string words) {
  blocks.emplace_back(wrapped_paragraph("", std::move(words)));
}

void add_reason(DocumentBlocks& blocks, const std::string& why) {
  if (!why.empty()) add_plain_sentence(blocks, text("Why: {}.", why));
}

// "for 8 GPUs and 131,072 tokens"
std::string for_request_text(const Recommendation& recommendation) {
  return text("for {} and {}", gpus_text(recommendation),
              counted(recommendation.max_length, "token"));
}

void add_heuristic_headline(DocumentBlocks& blocks, const Recommendation& recommendation) {
  blocks.emplace_back(
      wrapped_paragraph(text("Sequence-parallel size {}", recommendation.sequence_parallel_size),
                        for_request_text(recommendation) + ", by the power-of-two heuristic"));
  add_reason(blocks, recommendation.why);
}

// This takes the headline's place if the heuristic's size cannot run.
void add_heuristic_aside(DocumentBlocks& blocks, const Recommendation& recommendation) {
  add_plain_sentence(blocks, text("The power-of-two heuristic gives size {} because {}.",
                                  recommendation.sequence_parallel_size, recommendation.why));
}

// Where the whole job was counted, the heuristic gets only this sentence.
void add_heuristic_beside_best(DocumentBlocks& blocks, const Recommendation& recommendation) {
  const int64_t size = recommendation.sequence_parallel_size;
  const std::string subject = text("the heuristic's {} ", size);
  const std::string& against = recommendation.advice->against_heuristic;
  std::string words = text("The power-of-two heuristic gives size {}", size);
  if (against.starts_with(subject)) {
    words += ", which " + against.substr(subject.size());
  } else if (size == recommendation.advice->best->ranks) {
    words += " too";
  }
  add_plain_sentence(blocks, words + ".");
}

void add_headline_of_other_size(DocumentBlocks& blocks, const Recommendation& recommendation) {
  const Advice& advice = *recommendation.advice;
  blocks.emplace_back(wrapped_paragraph(
      text("Sequence-parallel size {}", advice.best->ranks),
      text("{}: the heuristic's size {} cannot run", for_request_text(recommendation),
           recommendation.sequence_parallel_size)));
  add_reason(blocks, advice.against_heuristic);
  add_heuristic_aside(blocks, recommendation);
}

// "3.49 s a layer, 99% efficient"
std::vector<std::string> attention_figures(const Candidate& candidate) {
  std::vector<std::string> figures;
  if (candidate.predicted_ms) figures.push_back(time_text(candidate.predicted_ms) + " a layer");
  if (candidate.efficiency)
    figures.push_back(saved_share_text(candidate.efficiency) + " efficient");
  return figures;
}

Paragraph best_candidate_line(const Recommendation& recommendation) {
  const Candidate& best = *recommendation.advice->best;
  std::vector<std::string> figures = attention_figures(best);
  std::string words;
  if (!figures.empty()) {
    if (best.job_memory) words = "Attention: ";
    // A measured time must not lend its word to the memory, which is always modelled.
    const bool is_modelled = best.source.value_or(TimeSource::modelled) == TimeSource::modelled;
    if (!best.job_memory && best.memory && is_modelled)
      figures.push_back(bytes_text(best.memory->total()) + " a GPU");
    words += text("{} ({}).", join(figures), time_source_text(best));
  }
  return wrapped_paragraph(text("Best for {}: size {}, {}.", activity_of(recommendation),
                                best.ranks, algorithm_text(best)),
                           words);
}

void add_layout(DocumentBlocks& blocks, const Candidate& best, int64_t gpus) {
  std::string words = text("Layout: {}.", layout_text(best));
  // A server's decode takes no more GPUs for the sequence, so the sizes multiply to too many.
  const int64_t left = gpus / best.tensor_parallel / best.pipeline_parallel / best.data_parallel;
  if (best.ranks > left) words += " The sequence is split among the tensor-parallel GPUs.";
  add_plain_sentence(blocks, words);
}

Paragraph fit_paragraph(const Candidate& best, const Advice& advice) {
  if (best.fit == Fit::unknown || !best.job_memory) return unknown_fit_paragraph(best, advice);
  std::string words = text("{} (modelled).", memory_against_limit_text(best, advice));
  if (best.fit == Fit::tight) words += text(" {}", kTightExplanation);
  return wrapped_paragraph(fit_word(best.fit) + ":", words, fit_tone(best.fit));
}

void add_job_speed(DocumentBlocks& blocks, const Candidate& best, std::optional<ModelPhase> phase) {
  std::vector<std::string> figures;
  if (phase == ModelPhase::decode) {
    if (best.step_ms) figures.push_back(time_text(best.step_ms) + " a token");
    if (best.cached_tokens) {
      figures.push_back(
          text("room to cache {} tokens in each replica", whole_count_text(*best.cached_tokens)));
    }
  } else {
    if (best.tokens_per_s_per_gpu)
      figures.push_back(rate_text(*best.tokens_per_s_per_gpu) + " tokens a second for each GPU");
    if (phase == ModelPhase::prefill && best.batch_ms)
      figures.push_back(time_text(best.batch_ms) + " a batch");
    if (phase == ModelPhase::train && best.step_ms)
      figures.push_back(time_text(best.step_ms) + " a step");
  }
  if (!figures.empty())
    add_plain_sentence(blocks, text("Speed: {} (modelled).", join(figures, ", and ")));
}

void add_longest_length(DocumentBlocks& blocks, const Recommendation& recommendation) {
  const std::optional<int64_t> longest = longest_length_shown(*recommendation.advice);
  if (!longest) return;
  if (*longest == 0) {
    add_plain_sentence(blocks, text("No length would fit on {}.", gpus_text(recommendation)));
    return;
  }
  const char* where = recommendation.gpu_count > 1 ? ", in the best layout for that length" : "";
  add_plain_sentence(blocks,
                     text("The longest length that would fit on {}, with no margin, is {}{}.",
                          gpus_text(recommendation), counted(*longest, "token"), where));
}

std::string remedy_text(const Remedy& remedy, std::optional<ModelPhase> phase) {
  std::vector<std::string> parts = {short_layout_text(remedy.best)};
  if (const auto bytes = shown_bytes(remedy.best)) parts.push_back(bytes_text(*bytes));
  if (remedy.best.fit == Fit::tight) parts.back() += " (tight)";
  if (speed_of(remedy.best, phase)) parts.push_back(speed_text(remedy.best, phase));
  return text("{}: {}.", remedy.change, join(parts, "; "));
}

void add_remedies(DocumentBlocks& blocks, const Recommendation& recommendation) {
  const std::vector<Remedy>& remedies = recommendation.advice->remedies;
  if (remedies.empty()) {
    add_plain_sentence(blocks, "None of the changes that were tried would make it fit.");
    return;
  }
  const auto any_is = [&](Fit fit) {
    return std::ranges::any_of(remedies, [&](const Remedy& r) { return r.best.fit == fit; });
  };
  const char* lead = any_is(Fit::unknown) ? "Attention alone would have room" : "It would fit";
  const char* changes =
      remedies.size() == 1 ? "with this change:" : "with any of these changes, from the smallest:";
  blocks.emplace_back(wrapped_paragraph(lead, changes));
  ItemList list;
  for (const Remedy& remedy : remedies) list.add(remedy_text(remedy, recommendation.phase));
  blocks.emplace_back(std::move(list));
  if (any_is(Fit::tight) && !recommendation.advice->best)
    add_plain_sentence(blocks, std::string(kTightExplanation));
}

void add_best_candidate(DocumentBlocks& blocks, const Recommendation& recommendation) {
  const Advice& advice = *recommendation.advice;
  const Candidate& best = *advice.best;
  blocks.emplace_back(best_candidate_line(recommendation));
  if (!predates_whole_jobs(advice)) add_layout(blocks, best, recommendation.gpu_count);
  blocks.emplace_back(fit_paragraph(best, advice));
  add_job_speed(blocks, best, recommendation.phase);
  if (!advice.why.empty()) add_plain_sentence(blocks, text("Why it is best: {}.", advice.why));
  if (counted_whole_job(advice)) {
    add_heuristic_beside_best(blocks, recommendation);
  } else if (!advice.against_heuristic.empty() && !heuristic_cannot_run(recommendation)) {
    add_plain_sentence(blocks, text("The two differ: {}.", advice.against_heuristic));
  }
  add_longest_length(blocks, recommendation);
  if (!advice.remedies.empty()) add_remedies(blocks, recommendation);
  if (best.job_memory) blocks.emplace_back(job_memory_paragraph(best));
}

void add_closest_candidate(DocumentBlocks& blocks, const Advice& advice) {
  const Candidate& closest = *advice.closest;
  std::string words =
      text("The closest layout: {}. Its memory is modelled.", short_layout_text(closest));
  if (has_lower_limit(advice)) words += text(" The limit is {}.", memory_limit_text(advice));
  if (!closest.job_memory) words += " " + as_sentence(why_fit_is_unknown(closest, advice));
  add_plain_sentence(blocks, words);
}

void add_answer_without_best(DocumentBlocks& blocks, const Recommendation& recommendation) {
  const Advice& advice = *recommendation.advice;
  const char* lead = advice.closest ? "This job does not fit" : "No size can be advised";
  std::string words =
      text("on {} at {}", gpus_text(recommendation), counted(recommendation.max_length, "token"));
  if (!counted_whole_job(advice)) {
    words += text(": the heuristic's size {} ", recommendation.sequence_parallel_size);
    words += heuristic_cannot_run(recommendation) ? "cannot run" : "was not judged";
  }
  blocks.emplace_back(wrapped_paragraph(lead, words, Tone::bad));
  add_reason(blocks, advice.why);
  if (advice.closest) add_closest_candidate(blocks, advice);
  add_longest_length(blocks, recommendation);
  if (advice.closest || !advice.remedies.empty()) add_remedies(blocks, recommendation);
  blocks.emplace_back(BlankLine{});
  if (advice.closest && advice.closest->job_memory)
    blocks.emplace_back(job_memory_paragraph(*advice.closest));
  add_heuristic_aside(blocks, recommendation);
}

}  // namespace

void add_answer(DocumentBlocks& blocks, const Recommendation& recommendation) {
  const Advice& advice = *recommendation.advice;
  if (advice.best) {
    if (counted_whole_job(advice)) {
      blocks.emplace_back(wrapped_paragraph(text("Sequence-parallel size {}", advice.best->ranks),
                                            for_request_text(recommendation)));
    } else if (heuristic_cannot_run(recommendation)) {
      add_headline_of_other_size(blocks, recommendation);
    } else {
      add_heuristic_headline(blocks, recommendation);
    }
    blocks.emplace_back(BlankLine{});
    add_best_candidate(blocks, recommendation);
  } else if (advice.closest || heuristic_cannot_run(recommendation)) {
    add_answer_without_best(blocks, recommendation);
  } else {
    add_heuristic_headline(blocks, recommendation);
    blocks.emplace_back(BlankLine{});
    blocks.emplace_back(wrapped_paragraph("No size can be advised:", advice.why + ".", Tone::bad));
  }
  add_cpu_caveat(blocks, advice);
}

void add_cpu_caveat(DocumentBlocks& blocks, const Advice& advice) {
  if (advice.device == DeviceKind::cpu)
    add_plain_sentence(blocks, "These are a CPU's figures, and say nothing about GPUs.");
}

}  // namespace ringbench
