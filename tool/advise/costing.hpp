// One candidate's time and memory, over the model's kinds of layer.
#pragma once

#include "tool/advise/prediction.hpp"
#include "tool/advise/question.hpp"

namespace ringbench {

struct Costed {
  Candidate candidate;
  std::optional<Seconds> modelled;  // the mean layer's, even where a measurement replaced it
  std::string measured_bound;       // from a sweep with --breakdown
};

// Fills in the times, their source and the memory. Nothing may stand in the way of its plans.
void cost(const Question& question, Costed& costed);

}  // namespace ringbench
