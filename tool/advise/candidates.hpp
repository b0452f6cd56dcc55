// This lists every algorithm at every sequence-parallel size, and costs each or rules it out.
#pragma once

#include "tool/advise/advice_request.hpp"

namespace ringbench {

// The feasible candidates come first, from the fastest. The others follow in order of size.
std::vector<Candidate> ranked_candidates(const AdviceRequest& request);

// Returns whether any of the candidate's time comes from a measurement.
bool has_measured_time(const Candidate& candidate);

}  // namespace ringbench
