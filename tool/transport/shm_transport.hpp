// Transfers between the ranks on one machine, through shared memory.
#pragma once

#include "tool/device/device.hpp"
#include "tool/transport/shared_region.hpp"
#include "tool/transport/transport.hpp"

namespace ringbench {

std::unique_ptr<Transport> make_shm_transport(const SharedRegion& region, Device& device,
                                              const Watch& watch);

}  // namespace ringbench
