// What a worker is given by the process that runs it. This folder knows nothing else about workers:
// the function that a worker runs is passed in.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "tool/device/device.hpp"
#include "tool/transport/transport.hpp"

namespace ringbench {

struct WorkerContext {
  Watch watch;
  int ranks = 1;
  // Makes the transport through host memory that suits how the worker was started. It is not used
  // with NCCL.
  std::function<std::unique_ptr<Transport>(Device&, const Watch&)> make_transport;
  // Waits for a request. It returns nothing when the worker should end.
  std::function<std::optional<std::string>()> next_request;
  std::function<void(std::string)> reply;
  // The worker calls this after a failure. It does not return, because freeing memory could wait on
  // a device that is stuck.
  std::function<void()> halt;
};

// Answers requests until there are no more.
using WorkerMain = void (*)(const WorkerContext&);

}  // namespace ringbench
