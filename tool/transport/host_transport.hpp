// A transport over anything that moves host memory between two ranks. It adds the collectives, and
// passes a GPU's data through pinned buffers, so several ranks can share one GPU.
#pragma once

#include "tool/device/device.hpp"
#include "tool/transport/transport.hpp"

namespace ringbench {

// Carries out sends and receives together, and returns when all are over.
using SendAndReceive = std::function<void(const std::vector<Message>&)>;

std::unique_ptr<Transport> make_host_transport(int rank, int ranks, Device& device,
                                               SendAndReceive move);

}  // namespace ringbench
