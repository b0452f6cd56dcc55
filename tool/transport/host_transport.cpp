#include "tool/transport/host_transport.hpp"

#include <algorithm>
#include <bit>

namespace ringbench {
namespace {

std::span<float> floats_of(std::span<std::byte> bytes) {
  return {reinterpret_cast<float*>(bytes.data()), bytes.size() / sizeof(float)};
}

// The blocking side, which runs on the transfer queue and sees only host memory.
struct HostExchange {
  int rank;
  int ranks;
  SendAndReceive move;
  std::vector<float> arrived = {};  // a peer's terms of a reduction; kept from one to the next

  void carry_out(const std::vector<Message>& group) {
    std::vector<Message> between_pairs;
    for (const Message& message : group) {
      if (message.peer >= 0) between_pairs.push_back(message);
    }
    if (!between_pairs.empty()) move(between_pairs);
    for (const Message& message : group) {
      if (message.kind == TransferKind::all_gather) {
        all_gather(message);
      } else if (message.kind == TransferKind::reduce_scatter) {
        reduce_scatter(message);
      } else if (message.peer < 0) {
        all_reduce(message);
      }
    }
  }

  int before(int distance) const { return (rank + ranks - distance) % ranks; }

  // Sends to the next rank, and receives as much from the one before.
  void pass_on(std::span<std::byte> outgoing, void* incoming) const {
    move({{TransferKind::send, (rank + 1) % ranks, outgoing.data(), std::ssize(outgoing)},
          {TransferKind::receive, before(1), incoming, std::ssize(outgoing)}});
  }

  // Round a ring, so that a part enters a host once if the host's ranks are neighbours.
  void all_gather(const Message& message) const {
    for (int hop = 1; hop < ranks; ++hop) {
      pass_on(message.part(before(hop - 1), ranks), message.part(before(hop), ranks).data());
    }
  }

  // Each part's sum starts on the rank after its owner, and grows on its way round the ring.
  void reduce_scatter(const Message& message) {
    for (int hop = 1; hop < ranks; ++hop) {
      const std::span<float> sum = floats_of(message.part(before(hop + 1), ranks));
      arrived.resize(std::max(arrived.size(), sum.size()));
      pass_on(message.part(before(hop), ranks), arrived.data());
      for (size_t i = 0; i < sum.size(); ++i) sum[i] += arrived[i];
    }
  }

  // Up a binomial tree to rank 0 and down again, so that every rank ends with the same bits.
  void all_reduce(const Message& message) {
    const std::span values(static_cast<float*>(message.data), message.bytes / sizeof(float));
    // The distance to the parent; the children are at every smaller power of two.
    const int reach = rank > 0 ? rank & -rank : std::bit_ceil<unsigned>(ranks);
    arrived.resize(std::max(arrived.size(), values.size()));
    std::vector<Message> down;
    for (int distance = 1; distance < reach && rank + distance < ranks; distance *= 2) {
      move({{TransferKind::receive, rank + distance, arrived.data(), message.bytes}});
      for (size_t i = 0; i < values.size(); ++i) {
        values[i] = message.kind == TransferKind::all_max ? std::max(values[i], arrived[i])
                                                          : values[i] + arrived[i];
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
  HostTransport(HostExchange host, Device& device)
      : host_(std::make_shared<HostExchange>(std::move(host))), device_(device) {}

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
    if (device_.shares_host_memory()) return carry_out(group);
    std::vector<Message> staged = group;
    std::byte* next = pinned_.get();
    for (size_t i = 0; i < group.size(); ++i) {
      staged[i].data = next;
      next += round_up(group[i].bytes, kAlignment);
      if (group[i].kind == TransferKind::all_gather) {
        copy_own_part(staged[i], group[i]);
      } else if (group[i].kind != TransferKind::receive) {
        device_.copy(Queue::transfer, staged[i].data, group[i].data, group[i].bytes);
      }
    }
    carry_out(staged);
    for (size_t i = 0; i < group.size(); ++i) {
      if (group[i].kind == TransferKind::reduce_scatter) {
        copy_own_part(group[i], staged[i]);
      } else if (group[i].kind != TransferKind::send) {
        device_.copy(Queue::transfer, group[i].data, staged[i].data, group[i].bytes);
      }
    }
  }

 private:
  static constexpr int64_t kAlignment = 256;

  void copy_own_part(const Message& to, const Message& from) {
    const auto target = to.part(host_->rank, host_->ranks);
    const auto source = from.part(host_->rank, host_->ranks);
    device_.copy(Queue::transfer, target.data(), source.data(), std::ssize(source));
  }

  void carry_out(const std::vector<Message>& group) {
    device_.call_on_transfer_queue([host = host_, group] { host->carry_out(group); });
  }

  std::shared_ptr<HostExchange> host_;  // a queued call may outlive the transport
  Device& device_;
  Memory pinned_;
  int64_t pinned_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Transport> make_host_transport(int rank, int ranks, Device& device,
                                               SendAndReceive move) {
  return std::make_unique<HostTransport>(HostExchange{rank, ranks, std::move(move)}, device);
}

}  // namespace ringbench
