// Where each rank would run, and what it would have to share. A run of N ranks takes the first N.
#pragma once

#include "tool/cases/machine/nccl_peers.hpp"
#include "tool/cases/protocol.hpp"
#include "tool/launch/host.hpp"

namespace ringbench {

// What one process can use.
struct RankSlot {
  int process = 0;        // the launcher's number for it
  std::string host_name;  // empty in a plain run
  Host host;
  Survey survey;
};

class RankMap {
 public:
  // Orders them by host, so that a smaller run fills whole hosts first.
  explicit RankMap(std::vector<RankSlot> seats);

  int size() const { return static_cast<int>(places_.size()); }
  const RankSlot& operator[](int rank) const { return places_[rank].seat; }
  std::string name(int rank) const;
  int hosts(int ranks) const;

  // The GPUs that the ranks take, each once. There are none unless every rank has one.
  Survey survey() const;
  const Gpu& gpu(int rank) const;  // by its place on its host
  bool shares_gpus(int ranks) const;

  int threads_for(int ranks) const;  // the most that gives each cores of its own; may be 0
  std::vector<int> cpus(int rank, int threads) const;  // within that many

  // Each says why the ranks' buffers would not fit in the memory that is free, if they would not.
  std::optional<std::string> lack_of_host_memory(const std::vector<double>& bytes_by_rank) const;
  std::optional<std::string> lack_of_gpu_memory(const std::vector<double>& bytes_by_rank,
                                                const NcclPeers& peers) const;

 private:
  struct Place {
    RankSlot seat;
    int host = 0;
    int on_host = 0;
    int on_cpus = 0;  // earlier ranks that the launcher bound to the same CPUs, or left unbound
  };

  std::span<const Place> first(int ranks) const;
  std::pair<int, std::string> gpu_key(int rank) const;
  std::string where(int rank) const;
  double nccl_bytes(int rank, const NcclPeers& peers) const;

  std::vector<Place> places_;
};

}  // namespace ringbench
