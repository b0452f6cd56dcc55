// These are the words by which the terminal, the page and a report all refer to a candidate's
// layout, speed and fit. A candidate may come from a saved file, so any of its figures may be
// unset.
#pragma once

#include "tool/problem/advice/advice.hpp"
#include "tool/problem/result.hpp"
#include "tool/report/document/document.hpp"

namespace ringbench {

using CandidateList = std::vector<const Candidate*>;
using Recommendations = std::vector<Recommendation>;

std::string capitalized(std::string words);
std::string as_sentence(std::string words);

// The lead may be empty. In a terminal, the later lines hang.
Paragraph wrapped_paragraph(std::string lead, std::string words, Tone lead_tone = Tone::strong);

// "8 GPUs and 128k tokens"
std::string gpus_and_tokens_text(const Recommendation& recommendation);

// "training", "prefill" or "decode"
std::string_view activity_of(const Recommendation& recommendation);

// Files of older versions have no layouts, options or fits, and nothing may be shown in their
// place.
bool predates_whole_jobs(const Advice& advice);

// The advisor's own choice then comes first, and the heuristic's size is only mentioned.
bool counted_whole_job(const Advice& advice);

// It is false if the advice does not say, as for a size that is too large to cost.
bool heuristic_cannot_run(const Recommendation& recommendation);

// Returns the longest length that fits, unless there is none for some other reason than memory.
std::optional<int64_t> longest_length_shown(const Advice& advice);

// Returns the best candidate, or else the closest, or else null.
const Candidate* leading_candidate(const Advice& advice);

// "ring", or "hybrid 2x4" for groups of two ranks in a ring of four.
std::string algorithm_text(const Candidate& candidate);

// "sequence 8, tensor 1, pipeline 1, data 2". The experts and virtual stages follow if above 1.
std::string layout_text(const Candidate& candidate);

// Gives phrases such as "tensor 2", for all but the sequence's size.
std::vector<std::string> other_sizes_above_one(const Candidate& candidate);

// "sequence 8 (ulysses), data 2". It leaves out the sizes that are 1.
std::string short_layout_text(const Candidate& candidate);

// Returns the whole job's bytes on a GPU, or attention's if only those were counted.
std::optional<double> shown_bytes(const Candidate& candidate);

// A time that does not give its source was modelled.
std::string_view time_source_text(const Candidate& candidate);

// The one figure that says how fast a candidate is, as in "4,120" and "tokens/s a GPU".
struct Speed {
  std::string figure, unit;
  TimeSource source = TimeSource::modelled;
};

std::optional<Speed> speed_of(const Candidate& candidate, std::optional<ModelPhase> phase);

// "4,120 tokens/s a GPU". It is empty if the candidate has no time.
std::string speed_text(const Candidate& candidate, std::optional<ModelPhase> phase);

// Only a job that was counted, and is clear of the limit, gets the word "fits".
std::string fit_word(Fit fit);
Tone fit_tone(Fit fit);

// This explains the word "tight", and is printed wherever that word is.
constexpr std::string_view kTightExplanation =
    "Tight means that the estimate is nearer to the limit than its own error, so the job may "
    "still run out of memory.";

}  // namespace ringbench
