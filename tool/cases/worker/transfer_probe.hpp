// Times one kind of transfer on its own, for `doctor`.
#pragma once

#include "tool/problem/report.hpp"
#include "tool/run/executor.hpp"

namespace ringbench {

struct TransferProbe {
  Exchange exchange = Exchange::ring;
  int64_t bytes = 0;  // The size of one message, or of the reduced buffer.
  int rounds = 1;
};

// This rank's seconds for one round, with the rounds back to back as a plan's steps are.
double time_transfer(const Rank& rank, const TransferProbe& probe);

// The bytes that each rank must send in a round: nccl-tests' "bus" bytes.
double bus_bytes(const TransferProbe& probe, int ranks);

}  // namespace ringbench
