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

constexpr size_t kElementBytes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};  // by ncclDataType_t

// What the two ends of a message must agree on.
struct Envelope {
  uint64_t count;
  int32_t type;
  int32_t reduction;  // -1 outside a collective

  bool operator==(const Envelope&) const = default;

  std::string text() const {
    return to_string(count) + " elements of type " + to_string(type) +
           (reduction < 0 ? "" : " in an all-reduce with operator " + to_string(reduction));
  }
};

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

std::span<std::byte> buffer(const Call& call, Access access, MemoryView& memory) {
  const size_t bytes = call.count * kElementBytes[call.type];
  if (bytes == 0) return {};
  const void* start = access == Access::read ? call.source : call.target;
  return {memory.locate(address_of(start), bytes, access), bytes};
}

Reduction plan_all_reduce(const Call& call, int ranks, MemoryView& memory, Traffic& traffic) {
  const Envelope envelope{call.count, call.type, call.reduction};
  Reduction reduction{call.reduction, buffer(call, Access::write, memory)};
  for (int peer = 0; peer < ranks; ++peer) {
    const std::span values(reduction.values.emplace_back(call.count));
    traffic[{peer, Direction::out}].push_back({envelope, buffer(call, Access::read, memory)});
    traffic[{peer, Direction::in}].push_back({envelope, std::as_writable_bytes(values)});
  }
  return reduction;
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
    if (call.kind != Call::Kind::all_reduce) continue;
    reductions.push_back(plan_all_reduce(call, mesh.ranks(), memory, traffic));
  }
  for (const Call& call : calls) {
    if (call.kind == Call::Kind::all_reduce) continue;
    const bool sends = call.kind == Call::Kind::send;
    traffic[{call.peer, sends ? Direction::out : Direction::in}].push_back(
        {{call.count, call.type, -1}, buffer(call, sends ? Access::read : Access::write, memory)});
  }
  exchange_all(mesh, traffic);
  for (Reduction& reduction : reductions) reduction.finish();
}

}  // namespace gpusim::nccl
