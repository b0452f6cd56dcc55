#include "tool/transport/shm_transport.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <deque>
#include <map>

namespace ringbench {
namespace {

// The blocking side, which runs on the transfer queue and sees only host memory.
class Courier {
 public:
  Courier(const SharedRegion& region, const Watch& watch) : region_(region), watch_(watch) {}

  void deliver(const std::vector<Message>& group) const {
    std::vector<Message> between_pairs;
    for (const Message& message : group) {
      if (message.peer >= 0) between_pairs.push_back(message);
    }
    move(between_pairs);
    for (const Message& message : group) {
      if (message.peer < 0) all_reduce(message);
    }
  }

 private:
  // Takes turns over the pipes, a piece at a time, so that no message waits for another's peer.
  void move(const std::vector<Message>& messages) const {
    std::map<std::pair<int, TransferKind>, std::deque<Message>> lanes;
    for (const Message& message : messages) lanes[{message.peer, message.kind}].push_back(message);
    Doorbell& doorbell = region_.doorbell(watch_.rank);
    Stall stall(watch_);
    while (!lanes.empty()) {
      const uint32_t seen = doorbell.rings();
      bool moved = false;
      for (auto& [lane, queue] : lanes) {
        moved |= move_piece(queue.front());
        if (queue.front().bytes == 0) queue.pop_front();
      }
      std::erase_if(lanes, [](const auto& lane) { return lane.second.empty(); });
      if (moved || lanes.empty()) continue;
      doorbell.wait(seen);
      stall.check("a transfer");
    }
  }

  bool move_piece(Message& rest) const {
    auto* data = static_cast<std::byte*>(rest.data);
    const int64_t count = rest.kind == TransferKind::send
                              ? region_.pipe(watch_.rank, rest.peer).write(data, rest.bytes)
                              : region_.pipe(rest.peer, watch_.rank).read(data, rest.bytes);
    if (count == 0) return false;
    rest.data = data + count;
    rest.bytes -= count;
    region_.doorbell(rest.peer).ring();
    watch_.own().advance();
    return true;
  }

  // Up a binomial tree to rank 0 and down again, so that every rank ends with the same bits.
  void all_reduce(const Message& message) const {
    const int rank = watch_.rank;
    const std::span values(static_cast<float*>(message.data), message.bytes / sizeof(float));
    // The distance to the parent; the children are at every smaller power of two.
    const int reach = rank > 0 ? rank & -rank : std::bit_ceil<unsigned>(region_.ranks());
    std::vector<float> theirs(values.size());
    std::vector<Message> down;
    for (int distance = 1; distance < reach && rank + distance < region_.ranks(); distance *= 2) {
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

  const SharedRegion& region_;
  Watch watch_;
};

class ShmTransport final : public Transport {
 public:
  ShmTransport(const SharedRegion& region, Device& device, const Watch& watch)
      : courier_(region, watch), device_(device) {}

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
    device_.call_on_transfer_queue([courier = courier_, group] { courier.deliver(group); });
  }

  Courier courier_;
  Device& device_;
  Memory pinned_;
  int64_t pinned_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Transport> make_shm_transport(const SharedRegion& region, Device& device,
                                              const Watch& watch) {
  return std::make_unique<ShmTransport>(region, device, watch);
}

}  // namespace ringbench
