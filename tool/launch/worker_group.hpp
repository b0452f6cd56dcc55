// The workers of one rank count, as the coordinator reaches them. They are either its own children
// (local/) or the processes that a launcher started (cluster/). Requests and replies are bytes
// here.
#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "tool/device/progress.hpp"

namespace ringbench {

class WorkerGroup {
 public:
  // Ends the workers, whatever they are doing.
  virtual ~WorkerGroup() = default;

  // There is an entry for each rank. The bytes of a long reply count as progress.
  virtual std::span<Progress> board() = 0;
  // For messages: "rank 3", with its host if that is needed to find it.
  virtual std::string name(int rank) const = 0;

  virtual void send_to_all(const std::string& request) = 0;
  // Returns at once, with the rank's reply if all of it has arrived.
  virtual std::optional<std::string> take_reply(int rank) = 0;
  // Returns when a reply may have arrived, or after a tenth of a second.
  virtual void wait() = 0;

  // Why a rank was lost, and why one that is not yet lost may be holding up the others. Each text
  // is printed after the rank's name.
  virtual std::optional<std::string> why_lost(int rank) = 0;
  virtual std::optional<std::string> why_unresponsive(int rank) = 0;

  // Lets idle workers free what they hold and exit by themselves.
  virtual void shut_down() = 0;
};

// CUDA, NCCL and MPI show no progress while they start, which on many GPUs takes minutes. This is
// how long they may take, given --timeout.
inline double start_up_seconds(double timeout_seconds) {
  return std::max(5 * timeout_seconds, 60.0);
}

}  // namespace ringbench
