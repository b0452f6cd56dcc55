// A whole plan's time and memory.
#pragma once

#include "tool/advise/step_time.hpp"

namespace ringbench {

struct Prediction {
  Seconds time;      // of the slowest rank, for which the others wait
  double bytes = 0;  // of all the buffers of the fullest rank
};

enum class Walk {
  telling_steps,  // of a few ranks, taking a run of like steps as one: quick for any rank count
  everything,
};

// Without a machine, only the memory.
Prediction predict(const Case& c, const Plan& plan, const std::optional<Machine>& machine,
                   double flop_scale = 1, Walk walk = Walk::telling_steps);

}  // namespace ringbench
