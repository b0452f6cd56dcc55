// A worker: one rank's side of a run. It answers requests until the coordinator hangs up.
#pragma once

#include <optional>

#include "tool/device/device.hpp"
#include "tool/transport/transport.hpp"

namespace ringbench {

// What a worker is given by whoever runs it.
struct WorkerContext {
  Watch watch;
  int ranks = 1;
  std::function<std::unique_ptr<Transport>(Device&, const Watch&)> transport;  // other than NCCL
  std::function<std::optional<std::string>()> next_request;                    // nothing at the end
  std::function<void(std::string)> reply;
  // After a failure. It must not return, because freeing memory could wait on a stuck device.
  std::function<void()> halt;
};

void serve(const WorkerContext& desk);

// The hidden command that makes a child process a worker, followed by its rank and the rank count.
constexpr const char* kWorkerCommand = "worker";

// What it inherits.
constexpr int kWorkerSocket = 3;
constexpr int kWorkerRegion = 4;

void serve_parent(int rank, int ranks);

}  // namespace ringbench
