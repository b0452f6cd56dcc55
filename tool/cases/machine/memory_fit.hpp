// Whether a case's buffers fit in the memory that is free, beside what CUDA and NCCL take.
#pragma once

#include <set>

#include "tool/cases/machine/rank_map.hpp"
#include "tool/plan/plan.hpp"

namespace ringbench {

// The ranks that NCCL connects one rank to. NCCL makes buffers for a peer at the first transfer and
// keeps them for as long as the workers live, so later cases have to fit beside them too.
struct PeersOfRank {
  std::set<int> targets;  // The rank sends to these.
  std::set<int> sources;  // It receives from these.
};

// There is an entry for each rank, or none if the workers do not use NCCL.
using NcclPeers = std::vector<PeersOfRank>;

// The peers of workers that have the `earlier` ones, once they have also run `plan`.
NcclPeers peers_after(const Plan& plan, NcclPeers earlier);

// Each says why the ranks' buffers would not fit, if they would not.
std::optional<std::string> lack_of_host_memory(const RankMap& map,
                                               const std::vector<double>& bytes_by_rank);
std::optional<std::string> lack_of_gpu_memory(const RankMap& map,
                                              const std::vector<double>& bytes_by_rank,
                                              const NcclPeers& peers);

}  // namespace ringbench
