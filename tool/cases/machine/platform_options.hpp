// The user's choices of device, transport and kernel, as the flags give them.
#pragma once

#include "tool/problem/job.hpp"

namespace ringbench {

// An option that is unset means "auto".
struct PlatformOptions {
  std::optional<DeviceKind> device;
  std::optional<TransportKind> transport;
  std::string kernel = "auto";
  std::optional<int> threads;
  double timeout_seconds = 60;
  std::string nccl_path;
  bool nccl_share_gpus = false;
};

}  // namespace ringbench
