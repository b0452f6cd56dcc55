// What `validate` and `sweep` share: from flags to jobs, through the run, to the exit code.
#pragma once

#include "tool/cases/run_schedule.hpp"
#include "tool/cli/commands/commands.hpp"
#include "tool/cli/jobs.hpp"
#include "tool/report/document/document.hpp"

namespace ringbench {

// How the two commands differ.
struct RunCommand {
  std::string name;
  // `units` is the number of GPUs, or of cores.
  Defaults (*defaults)(DeviceKind device, int units);
  // These two are null for a command that times nothing, and writes JSON only when asked to.
  TimingOptions (*timing_options)(const Options&) = nullptr;
  std::string (*default_json_path)() = nullptr;
  Document (*summary)(const Report&);
  // If this is null, the command succeeds unless a case failed.
  bool (*succeeded)(const Report&) = nullptr;
  // The built-in suite that --impl runs if no flag describes a case, or nothing.
  std::string suite_for_impl;
};

ExitCode run_cases(const RunCommand& command, const Invocation& invocation);

PlatformOptions platform_options_of(const Options& options, bool has_impl = false);

}  // namespace ringbench
