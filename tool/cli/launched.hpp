// A command that starts ranks, under mpirun, srun or torchrun: it runs once, on rank 0, with the
// others as workers.
#pragma once

#include <functional>

#include "tool/cli/command_line.hpp"
#include "tool/launch/cluster/launcher.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {

// What `action` returns, or the code of the error that it throws, which is told after `prefix`.
ExitCode exit_code_of(const std::function<ExitCode()>& action, std::string_view prefix = "");

// `command` is what a plain run would do with `line`. Every process exits with its code.
[[noreturn]] void run_launched(const Launcher& launcher, const CommandLine& line,
                               const std::function<ExitCode()>& command);

}  // namespace ringbench
