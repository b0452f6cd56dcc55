// One rank among several, with the device that it computes on and the transport that connects it.
#pragma once

#include "../device/device.hpp"
#include "../transport/transport.hpp"

namespace ringbench {

struct Rank {
  int index = 0;
  int count = 1;
  Device& device;
  Transport& transport;
};

}  // namespace ringbench
