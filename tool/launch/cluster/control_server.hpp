// Rank 0's side of a launcher's job: who has come, how far each has got, and what they answered.
#pragma once

#include <functional>

#include "tool/cases/machine/rank_map.hpp"
#include "tool/launch/cluster/control_messages.hpp"
#include "tool/launch/cluster/control_thread.hpp"
#include "tool/launch/worker_group.hpp"

namespace ringbench {

class ControlServer {
 public:
  ControlServer(ControlThread& switchboard, Backoff& pacer, int processes, std::string identity);

  // For the switchboard's thread.

  // Takes what is not a note: a process's first message, which is its identity, its last, which is
  // empty, and all from another executable. Returns whether it was such a message.
  bool intercept(int process, const std::string& message);
  void handle(int process, const note::Arrival& arrival);
  void handle(int process, const note::Pulse& pulse);
  void handle(int process, note::Answer& answer);
  void heard(int process, bool midway);
  void beat(double seconds_since_last);

  // For the coordinator.

  // Waits for every process, and refuses one that differs from rank 0. `advice` ends the error
  // about those that do not come. The seats are in the launcher's order, and have no survey.
  std::vector<RankSlot> meet(double timeout_seconds, const std::string& advice);

  // One at a time, of the first ranks of `roster`. Each is pinned to its `cpus`.
  std::unique_ptr<WorkerGroup> form(const RankMap& roster,
                                    const std::vector<std::vector<int>>& cpus,
                                    double timeout_seconds);

  // Tells all to exit with `code`. Returns whether they all confirmed it within `seconds`.
  bool dismiss(ExitCode code, double seconds);

 private:
  class Formed;

  struct Member {
    std::optional<std::string> identity;
    std::optional<note::Arrival> arrival;
    bool left = false;
    double silent_seconds = 0;
    Progress* progress = nullptr;  // while it is in the group
    uint64_t counter = 0;          // of its last pulse
    std::optional<std::string> reply;
  };

  std::vector<int> absentees() const;

  ControlThread& switchboard_;
  Backoff& pacer_;
  std::string identity_;
  std::mutex mutex_;  // for the rest
  std::condition_variable changed_;
  std::vector<Member> members_;  // by process
  int64_t group_ = 0;
};

}  // namespace ringbench
