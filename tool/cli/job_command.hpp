// Turns a job back into a command line, which a user can paste into a shell.
#pragma once

#include "tool/problem/job.hpp"

namespace ringbench {

// A space and then the flag with its value, whatever bytes that holds.
std::string typed_flag(std::string_view flag, std::string_view value);

// The shortest command that validates just this job of a user's function. It always has --ranks,
// whose default depends on the machine, and so it never stands for a suite.
std::string validate_command(const Job& job);

}  // namespace ringbench
