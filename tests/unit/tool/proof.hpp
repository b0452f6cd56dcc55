// Proves a plan by running it on labels. Every input element is a distinct number, and attending
// adds a hash of the labels that are really in the buffers, so the outputs come to the expected
// sums only if each visible pair was computed exactly once, on the right data, and ended up on its
// owner. Along the way, each send must meet its receive, nothing may be touched in flight, and each
// row that a kernel reads must be the token and head that the plan says it is.
#pragma once

#include "tool/plan/plan.hpp"

namespace ringbench {

// What is wrong with the plan, or nothing. The case's head and value dims must be 1.
std::string disprove(const Case& c, const Plan& plan);

}  // namespace ringbench
