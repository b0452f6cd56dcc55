// This process's part in a job that a launcher started. Every process is a worker, and rank 0 also
// coordinates. There is at most one, and it lasts until leave() ends the process.
#pragma once

#include "tool/run/agent.hpp"
#include "tool/run/hub.hpp"
#include "tool/run/launcher.hpp"

namespace ringbench {

// How the processes find each other.
struct Meeting {
  std::optional<std::string> folder;  // that they share; nothing for MPI
  double timeout_seconds = 60;
};

class Cluster {
 public:
  static Cluster& join(const Launcher& launcher, const Meeting& meeting,
                       const std::vector<std::string>& argv);
  static Cluster* joined();  // null in a plain run

  // For rank 0. Waits for all the others, and refuses those with other flags or another executable.
  void meet();
  const std::vector<Seat>& seats() const { return seats_; }
  Hub& hub() { return *hub_; }

  // For the others: works until rank 0 gives the exit code. Fails if it falls silent.
  ExitCode serve();

  [[noreturn]] void leave(ExitCode code);

  const Launcher& launcher() const { return launcher_; }
  bool has_mpi() const { return mpi_ != nullptr; }

 private:
  Cluster(Launcher launcher, Meeting meeting, const std::string& identity);

  void receive(int process, const std::string& message);
  void tick();
  double meeting_seconds() const;
  std::string meeting_advice() const;

  Launcher launcher_;
  Meeting meeting_;
  std::unique_ptr<Channel> channel_;
  MpiChannel* mpi_;  // the same, if it is one
  Switchboard switchboard_;
  Agent agent_;
  std::optional<Hub> hub_;
  std::vector<Seat> seats_;
  Progress heard_;  // advances with everything that arrives
  std::promise<ExitCode> told_to_leave_;
  double beat_seconds_;
  Stopwatch since_beat_;
};

}  // namespace ringbench
