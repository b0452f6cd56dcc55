// The ranks that NCCL connects each rank to. It makes buffers for a peer at the first transfer, and
// keeps them for as long as the workers live, so later cases have to fit beside them too.
#pragma once

#include <set>

#include "tool/plan/plan.hpp"

namespace ringbench {

struct PeersOfRank {
  std::set<int> targets;  // that it sends to
  std::set<int> sources;  // that it receives from
};

// By rank. It is empty for workers that do not use NCCL.
using NcclPeers = std::vector<PeersOfRank>;

// The peers of workers that have the `earlier` ones, once they have also run `plan`.
NcclPeers peers_after(const Plan& plan, NcclPeers earlier);

}  // namespace ringbench
