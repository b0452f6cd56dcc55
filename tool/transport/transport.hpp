// How ranks exchange data: a step's transfers, as one group, on the device's transfer queue.
#pragma once

#include <vector>

#include "tool/plan/step.hpp"

namespace ringbench {

// A transfer with its address, in the device's memory.
struct Message {
  TransferKind kind = TransferKind::send;
  int peer = -1;
  void* data = nullptr;
  int64_t bytes = 0;
};

class Transport {
 public:
  virtual ~Transport() = default;

  // Called for each group before any is in flight, because allocating later could stall a device.
  virtual void prepare(const std::vector<Message>& /*group*/) {}

  // Returns once the group is on the queue. Its sends and receives proceed together, so none waits
  // for another; those to one peer match in order. All ranks issue reductions in the same order.
  virtual void exchange(const std::vector<Message>& group) = 0;
};

}  // namespace ringbench
