// Every algorithm at every size, costed or ruled out.
#pragma once

#include "tool/advise/advice_request.hpp"

namespace ringbench {

// The feasible ones first, fastest first, and then the others by size.
std::vector<Candidate> candidates_for(const AdviceRequest& request);

}  // namespace ringbench
