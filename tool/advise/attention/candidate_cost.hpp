// This finds one candidate's time and memory for a whole model, from those of its layer groups.
// A group's time is measured if the request has a result for its case, and modelled otherwise.
#pragma once

#include "tool/advise/advice_request.hpp"
#include "tool/advise/attention/attended_pairs.hpp"
#include "tool/advise/attention/prediction.hpp"

namespace ringbench {

// This is a candidate, with what is needed later to find its efficiency and its bound.
struct CostedCandidate {
  Candidate candidate;
  // This is the mean layer's modelled time. It is kept even if a measurement replaced it.
  std::optional<ModelledTime> modelled;
  std::optional<Bound> measured_bound;  // Only a sweep with --breakdown gives one.
};

// The functions below read only the candidate's algorithm, ranks, Ulysses size and tensor-parallel
// size. They do not read the request's GPU count.

// Says why the candidate has no plan, or why the chip has no kernel for it.
std::optional<std::string> why_not_plannable(const AdviceRequest& request,
                                             const Candidate& candidate);

// Returns what fill_in_costs gives as the candidate's `memory`, without finding any time.
MemoryUse attention_memory(const AdviceRequest& request, const Candidate& candidate);

// Returns a phrase for each thing that attention's times assume or leave out for this request.
std::vector<std::string> attention_caveats(const AdviceRequest& request);

// Fills in the memory and, if they can be measured or modelled, the times and their source. The
// caller must have checked that the candidate can be planned. `pairs` has the request's documents.
void fill_in_costs(const AdviceRequest& request, AttendedPairs& pairs, CostedCandidate& costed);

}  // namespace ringbench
