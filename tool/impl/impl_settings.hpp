// What is the same for all the cases of a run that have a user's function.
#pragma once

#include <functional>

#include "tool/problem/job.hpp"

namespace ringbench {

struct ImplSettings {
  std::string python = "python3";  // The interpreter: a path, or a name on the PATH.
  bool shrinks = true;
  // With --timeout, a function has hung only after that long. Without it, one whose ranks are all
  // asleep has hung much sooner.
  bool has_given_timeout = false;
  // The command line that validates this one job as the run does.
  std::function<std::string(const Job&)> command_for;
};

}  // namespace ringbench
