// How ranks exchange data: a step's transfers, as one group, on the device's transfer queue.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "../plan/transfer_kind.hpp"

namespace ringbench {

// A transfer with its address, in the device's memory.
struct Message {
  TransferKind kind = TransferKind::send;
  int peer = -1;  // -1 for a collective
  void* data = nullptr;
  int64_t bytes = 0;  // for an all-gather or a reduce-scatter, of all the ranks' parts together

  // One rank's part of an all-gather or a reduce-scatter.
  std::span<std::byte> part(int rank, int ranks) const {
    const int64_t size = bytes / ranks;
    return {static_cast<std::byte*>(data) + rank * size, static_cast<size_t>(size)};
  }
};

class Transport {
 public:
  virtual ~Transport() = default;

  // Called for each group before any is in flight, because allocating later could stall a device.
  virtual void prepare(const std::vector<Message>& /*group*/) {}

  // Returns once the group is on the queue. Its sends and receives proceed together, so none waits
  // for another; those to one peer match in order. All ranks issue collectives in the same order.
  virtual void exchange(const std::vector<Message>& group) = 0;
};

}  // namespace ringbench
