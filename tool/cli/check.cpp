#include "tool/cli/commands.hpp"

namespace ringbench {

const Command kCheckCommand = {
    "check", kCheckFiles,
    "Judge tensors that another implementation produced, and name the likely bug", "check",
    [](const Invocation&) -> ExitCode { refuse("check is not built yet"); }};

}  // namespace ringbench
