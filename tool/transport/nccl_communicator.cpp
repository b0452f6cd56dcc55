#include "tool/transport/nccl_communicator.hpp"

#include <thread>

namespace ringbench::nccl {
namespace {

Config make_config() {
  Config config;
  // A non-blocking communicator launches from a new thread. Up to 2.23 that thread opens a context
  // on GPU 0, and from 2.23 there is one for every group.
  config.blocking = 1;
  // A cluster of blocks needs neighbouring multiprocessors, and those that a kernel leaves free may
  // be anywhere.
  config.cga_cluster_size = 1;
  // With a bound on the channels, blocks_for() can bound what a group takes. There is no minimum:
  // it would multiply NCCL's buffers, which between GPUs with no direct link are in /dev/shm.
  config.max_ctas = kChannels;
  return config;
}

}  // namespace

Communicator::Communicator(Api api, const Membership& member)
    : api_(std::move(api)), member_(member) {}

Communicator::~Communicator() {
  if (handle_ != nullptr) api_.abort(handle_);
}

void Communicator::join(const Id& id) {
  Config config = make_config();
  complete(api_.init(&handle_, member_.ranks, id, member_.rank, &config), "connecting the ranks");
}

// In one group: on its own, a send may block until its receive has been posted.
void Communicator::queue(const std::vector<Message>& group, Stream stream) const {
  constexpr const char* kDoing = "queueing a transfer";
  api_.check(api_.group_start(), kDoing);
  try {
    for (const Message& message : group) api_.check(post(message, stream), kDoing);
  } catch (const std::exception&) {
    api_.group_end();  // within an open group, NCCL would put off this thread's later calls
    throw;
  }
  complete(api_.group_end(), kDoing);
}

Result Communicator::post(const Message& message, Stream stream) const {
  void* const data = message.data;
  const size_t bytes = message.bytes;
  const std::span<std::byte> own = message.part(member_.rank, member_.ranks);
  switch (message.kind) {
    case TransferKind::send:
      return api_.send(data, bytes, kBytes, message.peer, handle_, stream);
    case TransferKind::receive:
      return api_.receive(data, bytes, kBytes, message.peer, handle_, stream);
    case TransferKind::all_max:
      return api_.all_reduce(data, data, bytes / sizeof(float), kFloat, kMax, handle_, stream);
    case TransferKind::all_sum:
      return api_.all_reduce(data, data, bytes / sizeof(float), kFloat, kSum, handle_, stream);
    case TransferKind::all_gather:
      return api_.all_gather(own.data(), data, own.size(), kBytes, handle_, stream);
    case TransferKind::reduce_scatter:
      return api_.reduce_scatter(data, own.data(), own.size() / sizeof(float), kFloat, kSum,
                                 handle_, stream);
  }
  __builtin_unreachable();
}

Result Communicator::state(const char* doing) const {
  Result result = kSuccess;
  api_.check(api_.async_error(handle_, &result), doing);
  api_.check(result, doing);
  return result;
}

// NCCL_COMM_BLOCKING=0, in the environment or in nccl.conf, overrides the configuration. A call may
// then return before its work is on the stream, where an event would overtake it.
void Communicator::complete(Result result, const char* doing) const {
  api_.check(result, doing);
  for (; result == kInProgress; result = state(doing)) {
    std::this_thread::sleep_for(std::chrono::microseconds(10));
  }
}

}  // namespace ringbench::nccl
