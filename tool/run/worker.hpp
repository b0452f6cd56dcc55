// A worker: one rank's process. It answers requests until the coordinator hangs up.
#pragma once

namespace ringbench {

// The hidden command that starts one, followed by its rank and the rank count.
constexpr const char* kWorkerCommand = "worker";

// What it inherits.
constexpr int kWorkerSocket = 3;
constexpr int kWorkerRegion = 4;

void serve(int rank, int ranks);

}  // namespace ringbench
