// A group of child processes on this machine.
#pragma once

#include <functional>

#include "tool/run/group.hpp"
#include "tool/run/process.hpp"

namespace ringbench {

// `configure` fills in each rank's pinning and environment.
std::unique_ptr<Group> start_children(int ranks, double timeout_seconds,
                                      const std::function<void(Spawn&)>& configure);

}  // namespace ringbench
