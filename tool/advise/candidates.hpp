// Every algorithm at every size, costed or ruled out.
#pragma once

#include "tool/advise/question.hpp"

namespace ringbench {

// The feasible ones first, fastest first, and then the others by size.
std::vector<Candidate> candidates_for(const Question& question);

}  // namespace ringbench
