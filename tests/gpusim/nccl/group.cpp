#include "tests/gpusim/nccl/group.hpp"

#include <cmath>
#include <cstring>
#include <list>
#include <map>
#include <mutex>
#include <thread>

namespace gpusim::nccl {
namespace {

using std::to_string;

// What the two ends of a message must agree on.
struct Envelope {
  uint64_t count;
  Call::Kind kind;  // `send` outside a collective
  int16_t type;
  int16_t reduction;

  bool operator==(const Envelope&) const = default;

  std::string text() const {
    std::string elements = to_string(count) + " elements of type " + to_string(type);
    const std::string with_operator = " with operator " + to_string(reduction);
    switch (kind) {
      case Call::Kind::all_reduce:
        return elements + " in an all-reduce" + with_operator;
      case Call::Kind::reduce_scatter:
        return elements + " in a reduce-scatter" + with_operator;
      case Call::Kind::all_gather:
        return elements + " in an all-gather";
      default:
        return elements;
    }
  }
};

Envelope envelope_of(const Call& call) {
  return {call.count, call.is_collective() ? call.kind : Call::Kind::send,
          static_cast<int16_t>(call.type), static_cast<int16_t>(call.reduction)};
}

struct Message {
  Envelope envelope;
  std::span<std::byte> data;
};

using Traffic = std::map<Channel, std::vector<Message>>;

// Every rank gets every other's values and reduces them in order of rank, so all get the same bits.
struct Reduction {
  ncclRedOp_t operation;
  std::span<std::byte> target;
  std::vector<std::vector<float>> values;

  void finish() {
    std::vector<float>& result = values.front();
    for (const std::vector<float>& next : std::span(values).subspan(1)) {
      for (size_t i = 0; i < result.size(); ++i) {
        result[i] = operation == ncclSum ? result[i] + next[i] : std::fmax(result[i], next[i]);
      }
    }
    if (!target.empty()) std::memcpy(target.data(), result.data(), target.size());
  }
};

// The call's source or target, or one rank's part of it.
std::span<std::byte> buffer(const Call& call, Access access, MemoryView& memory, int part = 0) {
  const size_t bytes = call.bytes();
  if (bytes == 0) return {};
  const void* start = access == Access::read ? call.source : call.target;
  return {memory.locate(address_of(start) + part * bytes, bytes, access), bytes};
}

Reduction plan_reduction(const Call& call, int ranks, MemoryView& memory, Traffic& traffic) {
  const Envelope envelope = envelope_of(call);
  Reduction reduction{call.reduction, buffer(call, Access::write, memory)};
  for (int peer = 0; peer < ranks; ++peer) {
    const int part = call.kind == Call::Kind::reduce_scatter ? peer : 0;
    const std::span values(reduction.values.emplace_back(call.count));
    traffic[{peer, Direction::out}].push_back({envelope, buffer(call, Access::read, memory, part)});
    traffic[{peer, Direction::in}].push_back({envelope, std::as_writable_bytes(values)});
  }
  return reduction;
}

void plan_all_gather(const Call& call, const Mesh& mesh, MemoryView& memory, Traffic& traffic) {
  const Envelope envelope = envelope_of(call);
  const uint64_t own_part = address_of(call.target) + mesh.rank() * call.bytes();
  for (int peer = 0; peer < mesh.ranks(); ++peer) {
    if (peer == mesh.rank() && address_of(call.source) == own_part) continue;
    traffic[{peer, Direction::out}].push_back({envelope, buffer(call, Access::read, memory)});
    traffic[{peer, Direction::in}].push_back({envelope, buffer(call, Access::write, memory, peer)});
  }
}

void exchange(Mesh& mesh, Channel channel, const Message& message) {
  const bool sending = channel.direction == Direction::out;
  Envelope theirs{};
  mesh.write(channel, std::as_bytes(std::span(&message.envelope, 1)));
  mesh.read(channel, std::as_writable_bytes(std::span(&theirs, 1)));
  if (theirs != message.envelope) {
    throw Error(ncclInvalidUsage, "mismatch: rank " + to_string(mesh.rank()) +
                                      (sending ? " sends " : " receives ") +
                                      message.envelope.text() + ", but rank " +
                                      to_string(channel.peer) + " has posted " + theirs.text());
  }
  sending ? mesh.write(channel, message.data) : mesh.read(channel, message.data);
}

// Channels make progress independently. The first to fail ends the waits of the others.
void exchange_all(Mesh& mesh, const Traffic& traffic) {
  std::once_flag first;
  std::exception_ptr failure;
  std::vector<std::jthread> threads;
  for (const auto& entry : traffic) {
    threads.emplace_back([&] {
      try {
        for (const Message& message : entry.second) exchange(mesh, entry.first, message);
      } catch (const std::exception&) {
        std::call_once(first, [&] { failure = std::current_exception(); });
        mesh.abort();
      }
    });
  }
  threads.clear();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

// Collectives go first, so that their place among the group's sends and receives does not matter.
void run_group(const std::vector<Call>& calls, Mesh& mesh, MemoryView& memory) {
  Traffic traffic;
  std::list<Reduction> reductions;
  for (const Call& call : calls) {
    if (call.kind == Call::Kind::all_gather) {
      plan_all_gather(call, mesh, memory, traffic);
    } else if (call.is_collective()) {
      reductions.push_back(plan_reduction(call, mesh.ranks(), memory, traffic));
    }
  }
  for (const Call& call : calls) {
    if (call.is_collective()) continue;
    const bool sends = call.kind == Call::Kind::send;
    traffic[{call.peer, sends ? Direction::out : Direction::in}].push_back(
        {envelope_of(call), buffer(call, sends ? Access::read : Access::write, memory)});
  }
  exchange_all(mesh, traffic);
  for (Reduction& reduction : reductions) reduction.finish();
}

}  // namespace gpusim::nccl
