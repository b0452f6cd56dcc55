// This gives what one rank runs for a job. It is the case's plan, edited if the job plants a fault,
// tries a kernel's merges or computes only the checked rows.
#pragma once

#include "tool/verify/inputs.hpp"

namespace ringbench {

struct RankPlan {
  Plan plan;            // It may answer for that rank only.
  Inputs added_inputs;  // A fault may need an input that the case does not have.
};

RankPlan rank_plan_of(const Job& job, const Plan& original, const Sample& sample, int rank);

}  // namespace ringbench
