// Rank 0's record of a launcher's processes: which have arrived, how far each has got, and what
// they have replied.
#pragma once

#include "tool/launch/cluster/control_messages.hpp"
#include "tool/launch/cluster/control_thread.hpp"
#include "tool/launch/worker_group.hpp"

namespace ringbench {

// One rank of a group that is to be started.
struct GroupMember {
  int process = 0;        // The launcher's number for its process.
  std::string name;       // What messages call the rank.
  std::vector<int> cpus;  // Its worker is pinned to these, unless there are none.
};

class ControlServer {
 public:
  ControlServer(ControlThread& thread, Backoff& backoff, int processes, std::string identity);

  // The control thread calls the functions from here to send_heartbeats().

  // Takes a message that is not a ControlMessage, and returns whether it was one of those. They are
  // a process's first message (its identity), its last (which is empty), and all that come from
  // another executable.
  bool intercept(int process, const std::string& message);
  void handle(int process, const control::Arrival& arrival);
  void handle(int process, const control::WorkerHeartbeat& heartbeat);
  void handle(int process, control::Reply& reply);
  void handle(int process, const control::Interrupted& interrupted);
  // Notes that bytes have come from a process. `midway` means that a long message is not yet whole.
  void heard(int process, bool midway);
  void send_heartbeats(double seconds_since_last);

  // The coordinator calls the rest.

  // Waits for every process, and calls `tick` meanwhile. `advice` ends the error about those that
  // do not come.
  void await_arrivals(double timeout_seconds, const std::string& advice,
                      const std::function<void()>& tick);
  // Refuses a process whose executable or flags differ from rank 0's. The result is in the
  // launcher's order.
  std::vector<control::Arrival> matching_arrivals();
  // Only one group may exist at a time.
  std::unique_ptr<WorkerGroup> start_group(const std::vector<GroupMember>& members,
                                           double timeout_seconds);
  // Tells all processes to exit with `code`. Returns whether they all confirmed it within
  // `seconds`.
  bool broadcast_exit(ExitCode code, double seconds);

 private:
  class ClusterGroup;

  struct ProcessState {
    std::optional<std::string> identity;
    std::optional<control::Arrival> arrival;
    bool left = false;
    double silent_seconds = 0;
    Progress* progress = nullptr;  // It is null unless the process is in the current group.
    uint64_t counter = 0;          // What its last heartbeat said.
    std::optional<std::string> reply;
  };

  // Call these two with the mutex locked.
  std::vector<int> missing_processes() const;
  void throw_if_any_interrupted() const;

  ControlThread& thread_;
  Backoff& backoff_;
  std::string identity_;
  std::mutex mutex_;  // It guards the members below.
  std::condition_variable changed_;
  std::vector<ProcessState> states_;  // They are indexed by process.
  int64_t group_ = 0;
  std::optional<std::string> interrupted_;  // The name of the first rank that was.
};

}  // namespace ringbench
