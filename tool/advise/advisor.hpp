// This chooses the best of the candidates that the cost model ranked, and explains the choice.
#pragma once

#include "tool/advise/advice_request.hpp"

namespace ringbench {

// `heuristic_size` is the power-of-two heuristic's answer. If the best size is another, the advice
// says why.
Advice advise_on(const AdviceRequest& request, int64_t heuristic_size);

// Returns the flags that give a sweep the shape of `c`. Most defaults are left out.
std::string shape_flags(const Case& c);

}  // namespace ringbench
