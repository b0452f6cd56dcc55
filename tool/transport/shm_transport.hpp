// Transfers between the ranks on one machine, through shared memory. A GPU's data passes through
// pinned buffers, so several ranks can share one GPU.
#pragma once

#include "tool/device/device.hpp"
#include "tool/transport/shared_region.hpp"
#include "tool/transport/transport.hpp"

namespace ringbench {

std::unique_ptr<Transport> make_shm_transport(const SharedRegion& region, Device& device,
                                              const Watch& watch);

}  // namespace ringbench
