// What `validate` and `sweep` share: from flags to jobs, through the run, to the exit code.
#pragma once

#include "tool/cli/commands.hpp"
#include "tool/cli/jobs.hpp"
#include "tool/run/runner.hpp"

namespace ringbench {

// How the two commands differ.
struct Campaign {
  std::string name;
  Defaults (*defaults)(DeviceKind device, int units);  // `units` are GPUs or cores
  std::optional<Effort> (*effort)(const Options&);
  std::string (*default_json)();  // null for none
  std::string (*summary)(const Report&);
  bool (*succeeded)(const Report&) = nullptr;  // null: no case failed
};

ExitCode run_campaign(const Campaign& campaign, const Invocation& invocation);

Choices choices_of(const Options& options);

}  // namespace ringbench
