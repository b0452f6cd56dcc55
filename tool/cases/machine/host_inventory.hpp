// What there is to run on: this machine, or the hosts that a launcher started processes on.
#pragma once

#include "tool/cases/machine/platform_options.hpp"
#include "tool/cases/machine/rank_map.hpp"

namespace ringbench {

class Cluster;

struct HostInventory {
  Host coordinator;            // The machine that this process is on.
  Cluster* cluster = nullptr;  // It is null if no launcher started the run.
  RankMap ranks;
  GpuInventory gpus;  // The GPUs of all the ranks.

  int gpu_count() const { return static_cast<int>(gpus.usable.size()); }
};

// Unless the CPU was chosen, this looks for GPUs: on each of a launcher's ranks, or else in a
// short-lived worker. If `known` is not null, it holds this machine's GPUs and saves that worker.
HostInventory take_inventory(const PlatformOptions& options, const GpuInventory* known);

}  // namespace ringbench
