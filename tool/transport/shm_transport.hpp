// Transfers between the ranks on one machine, through shared memory.
#pragma once

#include "../device/device.hpp"
#include "shared_region.hpp"
#include "transport.hpp"

namespace ringbench {

std::unique_ptr<Transport> make_shm_transport(const SharedRegion& region, Device& device,
                                              const Watch& watch);

}  // namespace ringbench
