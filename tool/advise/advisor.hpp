// Chooses among the candidates, and says why.
#pragma once

#include "tool/advise/advice_request.hpp"

namespace ringbench {

// `heuristic` is the size that the advice stands beside.
Advice advise_on(const AdviceRequest& request, int64_t heuristic);

// The flags that give a sweep the case's shape. Most of those at their defaults are left out.
std::string shape_flags(const Case& c);

}  // namespace ringbench
