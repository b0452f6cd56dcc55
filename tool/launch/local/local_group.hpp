// A group of child processes on this machine.
#pragma once

#include <functional>

#include "tool/launch/local/process.hpp"
#include "tool/launch/worker_group.hpp"

namespace ringbench {

// `configure` fills in each rank's pinning and environment.
std::unique_ptr<WorkerGroup> start_children(int ranks, double timeout_seconds,
                                            const std::function<void(Spawn&)>& configure);

}  // namespace ringbench
