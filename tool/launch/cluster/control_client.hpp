// A launcher's process as a worker. Each group that it joins gets a thread and a progress board of
// its own, so that one that is stuck can be left behind.
#pragma once

#include <functional>
#include <future>

#include "tool/launch/cluster/control_messages.hpp"
#include "tool/launch/cluster/mpi_channel.hpp"

namespace ringbench {

// Its members are for the switchboard's thread.
class ControlClient {
 public:
  using Report = std::function<void(const Note&)>;  // to rank 0, from any thread

  // Without `mpi`, only NCCL connects the ranks.
  ControlClient(int process, MpiChannel* mpi, Report report);

  void handle(const note::Form& form);
  void handle(const note::Ask& ask);
  void handle(const note::Disband& disband);
  void handle(const note::Beat& beat);

  void pulse() const;

  // Once the switchboard has closed: whether every worker has ended, or does within `seconds`.
  bool await_workers(double seconds) const;

 private:
  class WorkerThread;

  int process_;
  MpiChannel* mpi_;
  Report report_;
  std::shared_ptr<WorkerThread> shift_;
  std::shared_future<void> last_ended_;  // not valid if that worker was left behind
  bool left_one_behind_ = false;
};

}  // namespace ringbench
