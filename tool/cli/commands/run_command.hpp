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
  Defaults (*defaults)(DeviceKind device, int units);  // `units` are GPUs or cores
  std::optional<TimingOptions> (*timing_options)(const Options&);
  std::string (*default_json)();  // null for none
  Document (*summary)(const Report&);
  bool (*succeeded)(const Report&) = nullptr;  // null: no case failed
};

ExitCode run_cases(const RunCommand& campaign, const Invocation& invocation);

Choices choices_of(const Options& options);

}  // namespace ringbench
