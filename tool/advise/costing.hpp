// One candidate's time and memory, over the model's kinds of layer.
#pragma once

#include "tool/advise/advice_request.hpp"
#include "tool/advise/prediction.hpp"

namespace ringbench {

struct Costed {
  Candidate candidate;
  std::optional<Seconds> modelled;      // the mean layer's, even where a measurement replaced it
  std::optional<Bound> measured_bound;  // from a sweep with --breakdown
};

// Fills in the times, their source and the memory. Nothing may stand in the way of its plans.
void cost(const AdviceRequest& request, Costed& costed);

}  // namespace ringbench
