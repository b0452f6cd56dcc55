// One NCCL communicator. It is blocking: its calls wait for peers with no limit, so it is the
// transport's job to watch them.
#pragma once

#include "tool/transport/nccl_api.hpp"
#include "tool/transport/nccl_blocks.hpp"

namespace ringbench::nccl {

// For one thread at a time, which must have selected the rank's device.
class Communicator {
 public:
  Communicator(Api api, const Membership& member);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;

  // Aborts it, which needs no peer and ends transfers that are stuck. It then waits for the device.
  ~Communicator();

  // Returns when all its ranks have joined.
  void join(const Id& id);

  // Returns once the group is on the stream. Peers are numbered within this communicator. NCCL
  // connects at first use, and then waits here until the peers have made their matching calls.
  void queue(const std::vector<Message>& group, Stream stream) const;

  // Throws if a transfer has failed since it was queued.
  void check() const { state("transferring"); }

  int blocks_for(const std::vector<Message>& group) const {
    return nccl::blocks_for(group, member_, api_.version_code);
  }

 private:
  Result post(const Message& message, Stream stream) const;
  Result state(const char* doing) const;
  void complete(Result result, const char* doing) const;

  Api api_;
  Membership member_;
  Handle handle_ = nullptr;
};

}  // namespace ringbench::nccl
