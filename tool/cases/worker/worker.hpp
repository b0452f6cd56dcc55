// A worker: one rank's side of a run.
#pragma once

#include "tool/launch/worker_context.hpp"

namespace ringbench {

// Answers the coordinator's requests (protocol.hpp) until there are no more.
void serve_requests(const WorkerContext& context);

}  // namespace ringbench
