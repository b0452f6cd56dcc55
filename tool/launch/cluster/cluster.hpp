// This process's part in a job that a launcher started. Every process runs a worker, and rank 0 is
// also the coordinator. A process has at most one Cluster, which lasts until leave() ends the
// process.
#pragma once

#include "tool/base/clock.hpp"
#include "tool/launch/cluster/control_client.hpp"
#include "tool/launch/cluster/control_server.hpp"
#include "tool/launch/cluster/job_folders.hpp"

namespace ringbench {

// How the processes find each other.
struct Rendezvous {
  std::optional<std::string> folder;  // A folder that they share. Without one, they use MPI.
  double timeout_seconds = 60;
};

class Cluster {
 public:
  static Cluster& join(const Launcher& launcher, const Rendezvous& rendezvous,
                       const std::vector<std::string>& argv, WorkerMain worker_main);
  // Returns null if no launcher started this process.
  static Cluster* joined();

  // Rank 0 calls these three. The first waits for all the other processes, and refuses those with
  // other flags or another executable, and those that may be another job's.
  void await_arrivals();
  const std::vector<control::Arrival>& arrivals() const { return arrivals_; }
  std::unique_ptr<WorkerGroup> start_group(const std::vector<GroupMember>& members,
                                           double timeout_seconds) {
    return server_->start_group(members, timeout_seconds);
  }

  // The other ranks call this. It returns the exit code that rank 0 gives, and fails if rank 0
  // falls silent.
  ExitCode serve();

  [[noreturn]] void leave(ExitCode code);

  const Launcher& launcher() const { return launcher_; }
  bool has_mpi() const { return mpi_ != nullptr; }

 private:
  Cluster(Launcher launcher, Rendezvous rendezvous, const std::string& identity,
          WorkerMain worker_main);
  std::unique_ptr<Channel> make_channel();
  ControlThread::Handlers handlers();
  void send_to_rank_0(const ControlMessage& message);
  void receive(int process, const std::string& bytes);
  void send_heartbeats_if_due();
  bool outlast_rank_0(const std::future<ExitCode>& code);
  double arrival_seconds() const;
  std::string arrival_advice() const;

  Launcher launcher_;
  Rendezvous rendezvous_;
  std::optional<RivalWatch> rivals_;  // Only rank 0 has one, and only in a folder.
  std::unique_ptr<Channel> channel_;
  MpiChannel* mpi_;  // The same channel, or null if it does not use MPI.
  ControlThread thread_;
  ControlClient client_;
  std::optional<ControlServer> server_;  // Only rank 0 has one.
  std::vector<control::Arrival> arrivals_;

  Progress heard_;  // It advances with everything that arrives.
  std::promise<ExitCode> told_to_leave_;
  double heartbeat_seconds_;
  Stopwatch since_heartbeat_;
};

}  // namespace ringbench
