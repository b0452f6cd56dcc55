// What a run executes on: the hosts, and the device and kernel that follow from them and from the
// user's options. placement.hpp puts one case on a platform.
#pragma once

#include "tool/cases/machine/kernel_choice.hpp"

namespace ringbench {

struct Platform {
  PlatformOptions options;
  HostInventory hosts;
  DeviceKind device = DeviceKind::cpu;
  KernelChoice kernel;

  bool on_gpus() const { return device == DeviceKind::cuda; }
};

// Refuses options that contradict each other, the machine or the way that the run was started. What
// an `earlier` platform has found out about the GPUs is used again.
Platform make_platform(PlatformOptions options, const Platform* earlier = nullptr);

// How many processes a launcher started, if one did.
std::optional<int> launched_ranks(const Platform& platform);

// Fails if "auto" came to the CPU on a cluster, where that means a broken job and not a choice.
void require_intended_device(const Platform& platform);

// Notes for the user: why this device is used, and what they would not expect about it.
std::vector<std::string> platform_notes(const Platform& platform, int most_ranks);

// What the results record about the machine and the run.
Context run_context(const Platform& platform, std::vector<std::string> argv);

}  // namespace ringbench
