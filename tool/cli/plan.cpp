#include "tool/cli/commands.hpp"

namespace ringbench {

const Command kPlanCommand = {
    "plan", kPlan, "Show who owns, computes and sends what, without running it", "plan",
    [](const Invocation&) -> ExitCode { refuse("plan is not built yet"); }};

}  // namespace ringbench
