// How many blocks NCCL starts for a group of transfers. Each needs a multiprocessor to itself, and
// NCCL has no call that tells, so this follows the rules in its enqueue.cc and graph/paths.cc.
#pragma once

#include <span>

#include "tool/transport/transport.hpp"

namespace ringbench::nccl {

// One rank's place in a communicator.
struct Membership {
  int rank = 0;
  int ranks = 1;
  bool several_hosts = false;
};

// An upper bound, for a communicator of at most kChannels channels. On one host it assumes the
// widest NVLink, where it is exact for one message a peer of 1 MiB or more round a ring. `version`
// is as ncclGetVersion gives it.
int blocks_for(std::span<const Message> group, const Membership& member, int version);

}  // namespace ringbench::nccl
