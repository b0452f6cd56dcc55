// Where each rank would run, and which cores and GPU it would have. A case of N ranks takes the
// first N.
#pragma once

#include <span>

#include "tool/device/gpus.hpp"
#include "tool/launch/host.hpp"

namespace ringbench {

// What one process can use.
struct RankSlot {
  int process = 0;        // The launcher's number for the process.
  std::string host_name;  // It is empty if no launcher started the run.
  Host host;
  GpuInventory gpus;
};

class RankMap {
 public:
  // A host's number and a GPU's UUID. An index would not identify a GPU, because a launcher may
  // show each rank only its own, as GPU 0.
  using GpuKey = std::pair<int, std::string>;

  // Orders the slots by host, so that a smaller case fills whole hosts first.
  explicit RankMap(std::vector<RankSlot> slots);

  int size() const { return static_cast<int>(entries_.size()); }
  const RankSlot& operator[](int rank) const { return entries_[rank].slot; }

  // For messages: "rank 3 on node2", and " on node2". Without a launcher no host is named.
  std::string name(int rank) const;
  std::string on_host(int rank) const;

  // Hosts are numbered from 0, in the order of their ranks.
  int host_of(int rank) const { return entries_[rank].host; }
  int host_count(int ranks) const;

  // The GPUs that the ranks take, each listed once. There are none unless every rank has one.
  GpuInventory all_gpus() const;

  // The ranks of a host take its GPUs in turn.
  const Gpu& gpu(int rank) const;
  GpuKey gpu_key(int rank) const { return {host_of(rank), gpu(rank).uuid}; }
  bool shares_gpus(int ranks) const;

  // The most threads that each rank can have without two ranks sharing a core. It may be 0.
  int threads_for(int ranks) const;
  // The CPUs to pin a rank to. `threads` must not exceed threads_for().
  std::vector<int> cpus(int rank, int threads) const;

 private:
  struct Entry {
    RankSlot slot;
    int host = 0;
    int earlier_on_host = 0;
    // The earlier ranks that the launcher bound to the same CPUs, or also left unbound.
    int earlier_on_cpus = 0;
  };

  std::span<const Entry> first(int ranks) const;

  std::vector<Entry> entries_;
};

}  // namespace ringbench
