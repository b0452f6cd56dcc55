// Runs workers in a process that a launcher started, as rank 0's control messages ask. Each worker
// gets a thread and a progress board of its own, so that one that is stuck can be abandoned.
#pragma once

#include <future>

#include "tool/launch/cluster/control_messages.hpp"
#include "tool/launch/cluster/mpi_channel.hpp"
#include "tool/launch/worker_context.hpp"

namespace ringbench {

// Only the control thread calls its functions, except for await_workers().
class ControlClient {
 public:
  // Sends a message to rank 0. Any thread may call it.
  using Send = std::function<void(const ControlMessage&)>;

  // If `mpi` is null, only NCCL connects the ranks.
  ControlClient(int process, WorkerMain worker_main, MpiChannel* mpi, Send send);

  void handle(const control::StartWorker& start);
  void handle(const control::Request& request);
  void handle(const control::StopWorker& stop);
  void handle(const control::ServerHeartbeat& heartbeat);
  void send_heartbeat() const;

  // Call it once the control thread has closed. It returns whether every worker has ended, or does
  // within `seconds`.
  bool await_workers(double seconds) const;

 private:
  class WorkerThread;

  int process_;
  WorkerMain worker_main_;
  MpiChannel* mpi_;
  Send send_;
  std::shared_ptr<WorkerThread> worker_;
  std::shared_future<void> last_ended_;  // It is not valid if that worker was abandoned.
  bool abandoned_one_ = false;
};

}  // namespace ringbench
