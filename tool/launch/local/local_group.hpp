// A group of workers that are child processes of the coordinator.
#pragma once

#include "tool/launch/local/process.hpp"
#include "tool/launch/worker_group.hpp"

namespace ringbench {

// Starts one child for each entry, with that entry's index as its rank.
std::unique_ptr<WorkerGroup> start_local_group(const std::vector<ChildOptions>& children,
                                               double timeout_seconds);

}  // namespace ringbench
