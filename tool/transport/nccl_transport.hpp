// Transfers between GPUs through NCCL, on the device's transfer stream. The host never waits for a
// transfer, only for NCCL to have queued it.
#pragma once

#include "tool/device/device.hpp"
#include "tool/transport/nccl_api.hpp"
#include "tool/transport/transport.hpp"

namespace ringbench {

// Returns when all `ranks` have joined, each with the same id and a GPU of its own.
std::unique_ptr<Transport> make_nccl_transport(const nccl::Api& api, const nccl::Id& id, int rank,
                                               int ranks, Device& device, const Watch& watch);

}  // namespace ringbench
