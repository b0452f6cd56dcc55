// Transfers between GPUs through NCCL, on the device's transfer stream. The host waits only the
// first time that it queues a group, when NCCL may have connections to make.
#pragma once

#include "../device/device.hpp"
#include "nccl_api.hpp"
#include "transport.hpp"

namespace ringbench {

// Returns when all `ranks` have joined, each with the same ids and a GPU of its own. Joining shows
// no progress, so it has a time limit of its own.
std::unique_ptr<Transport> make_nccl_transport(const nccl::Api& api, const nccl::Ids& ids, int rank,
                                               int ranks, Device& device, const Watch& watch,
                                               double join_timeout_seconds);

// The same for ranks on one host, within the watch's time limit.
std::unique_ptr<Transport> make_nccl_transport(const nccl::Api& api, const nccl::Id& id, int rank,
                                               int ranks, Device& device, const Watch& watch);

}  // namespace ringbench
