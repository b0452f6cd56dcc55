#include "tool/cases/machine/nccl_peers.hpp"

namespace ringbench {

NcclPeers peers_after(const Plan& plan, NcclPeers earlier) {
  NcclPeers peers = std::move(earlier);
  peers.resize(plan.ranks);
  for (int rank = 0; rank < plan.ranks; ++rank) {
    for (int64_t index = 0; index < plan.steps; ++index) {
      for (const Transfer& transfer : plan.step(rank, index).transfers) {
        if (transfer.peer == rank) continue;
        if (transfer.kind == TransferKind::send) peers[rank].targets.insert(transfer.peer);
        if (transfer.kind == TransferKind::receive) peers[rank].sources.insert(transfer.peer);
      }
    }
  }
  return peers;
}

}  // namespace ringbench
