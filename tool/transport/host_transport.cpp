#include "tool/transport/host_transport.hpp"

#include <algorithm>
#include <bit>

namespace ringbench {
namespace {

// The blocking side, which runs on the transfer queue and sees only host memory.
struct Courier {
  int rank;
  int ranks;
  Mover move;

  void deliver(const std::vector<Message>& group) const {
    std::vector<Message> between_pairs;
    for (const Message& message : group) {
      if (message.peer >= 0) between_pairs.push_back(message);
    }
    if (!between_pairs.empty()) move(between_pairs);
    for (const Message& message : group) {
      if (message.peer < 0) all_reduce(message);
    }
  }

  // Up a binomial tree to rank 0 and down again, so that every rank ends with the same bits.
  void all_reduce(const Message& message) const {
    const std::span values(static_cast<float*>(message.data), message.bytes / sizeof(float));
    // The distance to the parent; the children are at every smaller power of two.
    const int reach = rank > 0 ? rank & -rank : std::bit_ceil<unsigned>(ranks);
    std::vector<float> theirs(values.size());
    std::vector<Message> down;
    for (int distance = 1; distance < reach && rank + distance < ranks; distance *= 2) {
      move({{TransferKind::receive, rank + distance, theirs.data(), message.bytes}});
      for (size_t i = 0; i < values.size(); ++i) {
        values[i] = message.kind == TransferKind::all_max ? std::max(values[i], theirs[i])
                                                          : values[i] + theirs[i];
      }
      down.push_back({TransferKind::send, rank + distance, message.data, message.bytes});
    }
    if (rank > 0) {
      move({{TransferKind::send, rank - reach, message.data, message.bytes}});
      move({{TransferKind::receive, rank - reach, message.data, message.bytes}});
    }
    move(down);
  }
};

class HostTransport final : public Transport {
 public:
  HostTransport(Courier courier, Device& device)
      : courier_(std::make_shared<Courier>(std::move(courier))), device_(device) {}

  void prepare(const std::vector<Message>& group) override {
    if (device_.shares_host_memory()) return;
    int64_t bytes = 0;
    for (const Message& message : group) bytes += round_up(message.bytes, kAlignment);
    if (bytes <= pinned_bytes_) return;
    pinned_.reset();
    pinned_ = device_.allocate_pinned(bytes);
    pinned_bytes_ = bytes;
  }

  void exchange(const std::vector<Message>& group) override {
    if (device_.shares_host_memory()) return deliver(group);
    std::vector<Message> staged = group;
    std::byte* next = pinned_.get();
    for (Message& message : staged) {
      if (message.kind != TransferKind::receive) {
        device_.copy(Queue::transfer, next, message.data, message.bytes);
      }
      message.data = next;
      next += round_up(message.bytes, kAlignment);
    }
    deliver(staged);
    for (size_t i = 0; i < group.size(); ++i) {
      if (group[i].kind == TransferKind::send) continue;
      device_.copy(Queue::transfer, group[i].data, staged[i].data, group[i].bytes);
    }
  }

 private:
  static constexpr int64_t kAlignment = 256;

  void deliver(const std::vector<Message>& group) {
    device_.call_on_transfer_queue([courier = courier_, group] { courier->deliver(group); });
  }

  std::shared_ptr<const Courier> courier_;  // a queued call may outlive the transport
  Device& device_;
  Memory pinned_;
  int64_t pinned_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Transport> make_host_transport(int rank, int ranks, Device& device, Mover move) {
  return std::make_unique<HostTransport>(Courier{rank, ranks, std::move(move)}, device);
}

}  // namespace ringbench
