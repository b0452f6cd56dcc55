// This process's part in a job that a launcher started. Every process is a worker, and rank 0 also
// coordinates. There is at most one, and it lasts until leave() ends the process.
#pragma once

#include "tool/base/clock.hpp"
#include "tool/launch/cluster/control_client.hpp"
#include "tool/launch/cluster/control_server.hpp"
#include "tool/launch/cluster/launcher.hpp"

namespace ringbench {

// How the processes find each other.
struct Rendezvous {
  std::optional<std::string> folder;  // that they share; nothing for MPI
  double timeout_seconds = 60;
};

class Cluster {
 public:
  static Cluster& join(const Launcher& launcher, const Rendezvous& meeting,
                       const std::vector<std::string>& argv);
  static Cluster* joined();  // null in a plain run

  // For rank 0. Waits for all the others, and refuses those with other flags or another executable.
  void meet();
  const std::vector<RankSlot>& seats() const { return seats_; }
  ControlServer& hub() { return *hub_; }

  // For the others: works until rank 0 gives the exit code. Fails if it falls silent.
  ExitCode serve();

  [[noreturn]] void leave(ExitCode code);

  const Launcher& launcher() const { return launcher_; }
  bool has_mpi() const { return mpi_ != nullptr; }

 private:
  Cluster(Launcher launcher, Rendezvous meeting, const std::string& identity);

  void receive(int process, const std::string& message);
  void tick();
  double meeting_seconds() const;
  std::string meeting_advice() const;

  Launcher launcher_;
  Rendezvous meeting_;
  std::unique_ptr<Channel> channel_;
  MpiChannel* mpi_;  // the same, if it is one
  ControlThread switchboard_;
  ControlClient agent_;
  std::optional<ControlServer> hub_;
  std::vector<RankSlot> seats_;
  Progress heard_;  // advances with everything that arrives
  std::promise<ExitCode> told_to_leave_;
  double beat_seconds_;
  Stopwatch since_beat_;
};

}  // namespace ringbench
