// A worker's side of being the coordinator's child process. process.hpp has the coordinator's side.
#pragma once

#include "tool/launch/worker_context.hpp"

namespace ringbench {

// The hidden command that makes a child process a worker. Its rank and the rank count follow.
constexpr const char* kWorkerCommand = "worker";

// The descriptors that a child inherits: its socket to the coordinator, and the shared region.
constexpr int kWorkerSocket = 3;
constexpr int kWorkerRegion = 4;

// Returns when the coordinator closes the socket. The process is killed if the coordinator dies.
void run_as_child(int rank, int ranks, WorkerMain worker_main);

}  // namespace ringbench
