#include "tool/launch/cluster/cluster.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "tool/device/watchdog.hpp"
#include "tool/launch/cluster/folder_channel.hpp"
#include "tool/launch/cluster/identity.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

Cluster* the_cluster = nullptr;

// The other ranks wait this much longer than rank 0, which can name the rank at fault and has the
// results to save.
constexpr double kGraceSeconds = 3;

double heartbeat_period(double timeout_seconds) { return std::min(timeout_seconds / 10, 1.0); }

std::unique_ptr<Channel> channel_for(const Launcher& launcher, const Rendezvous& rendezvous) {
  if (!rendezvous.folder) return std::make_unique<MpiChannel>(launcher.processes);
  // NFS forgets its failed lookups in a folder that is opened by name, but not in one opened as
  // ".".
  const auto folder =
      (std::filesystem::absolute(*rendezvous.folder) / (".ringbench-" + launcher.job))
          .lexically_normal();
  return make_folder_channel(folder, launcher.process, launcher.processes, launcher.clash_advice);
}

}  // namespace

Cluster& Cluster::join(const Launcher& launcher, const Rendezvous& rendezvous,
                       const std::vector<std::string>& argv, WorkerMain worker_main) {
  the_cluster = new Cluster(launcher, rendezvous, identity_of(argv), worker_main);
  the_cluster->thread_.start();
  return *the_cluster;
}

Cluster* Cluster::joined() { return the_cluster; }

Cluster::Cluster(Launcher launcher, Rendezvous rendezvous, const std::string& identity,
                 WorkerMain worker_main)
    : launcher_(std::move(launcher)),
      rendezvous_(std::move(rendezvous)),
      channel_(channel_for(launcher_, rendezvous_)),
      mpi_(dynamic_cast<MpiChannel*>(channel_.get())),
      thread_(*channel_, launcher_.process, handlers()),
      client_(launcher_.process, worker_main, mpi_,
              std::bind_front(&Cluster::send_to_rank_0, this)),
      heartbeat_seconds_(heartbeat_period(rendezvous_.timeout_seconds)) {
  if (launcher_.process == 0)
    server_.emplace(thread_, channel_->backoff, launcher_.processes, identity);
  thread_.send(0, identity);
  send_to_rank_0(control::Arrival{.host_name = launcher_.host_name, .host = describe_host()});
}

ControlThread::Handlers Cluster::handlers() {
  const auto heard = [this](int process, bool midway) {
    heard_.advance();
    if (server_) server_->heard(process, midway);
  };
  return {.message = std::bind_front(&Cluster::receive, this),
          .heard = heard,
          .tick = std::bind_front(&Cluster::send_heartbeats_if_due, this)};
}

void Cluster::send_to_rank_0(const ControlMessage& message) {
  thread_.send(0, encode(message));
  if (std::holds_alternative<control::Reply>(message)) channel_->backoff.wake();
}

void Cluster::receive(int process, const std::string& bytes) {
  if (server_ && server_->intercept(process, bytes)) return;
  ControlMessage message = decode_control_message(bytes);
  if (const auto* start = std::get_if<control::StartWorker>(&message)) {
    heartbeat_seconds_ = std::min(heartbeat_seconds_, heartbeat_period(start->timeout_seconds));
  }
  std::visit(
      [&](auto& content) {
        if constexpr (requires { client_.handle(content); }) {
          client_.handle(content);
        } else if constexpr (requires { server_->handle(process, content); }) {
          server_->handle(process, content);
        } else {
          // Only control::Exit is left. An empty message confirms it.
          thread_.send(0, "");
          channel_->backoff.wake();
          told_to_leave_.set_value(content.code);
        }
      },
      message);
}

void Cluster::send_heartbeats_if_due() {
  if (since_heartbeat_.seconds() < heartbeat_seconds_) return;
  // A job that was suspended as a whole has not been silent, so a long gap counts as a short one.
  const double seconds = std::min(since_heartbeat_.seconds(), 2 * heartbeat_seconds_);
  since_heartbeat_ = {};
  client_.send_heartbeat();
  if (server_) server_->send_heartbeats(seconds);
}

double Cluster::arrival_seconds() const {
  return has_mpi() ? start_up_seconds(rendezvous_.timeout_seconds) : rendezvous_.timeout_seconds;
}

std::string Cluster::arrival_advice() const {
  if (has_mpi()) return "check that MPI works between these hosts, or raise --timeout";
  return text("the ranks meet in {}, which all hosts must share (--rendezvous)",
              quote(std::filesystem::absolute(*rendezvous_.folder).lexically_normal().string()));
}

void Cluster::await_arrivals() {
  arrivals_ = server_->await_arrivals(arrival_seconds(), arrival_advice());
}

ExitCode Cluster::serve() {
  std::future<ExitCode> code = told_to_leave_.get_future();
  Watchdog no_arrival(
      {.board = {&heard_, 1}, .timeout_seconds = arrival_seconds() + kGraceSeconds});
  Watchdog silence(
      {.board = {&heard_, 1}, .timeout_seconds = rendezvous_.timeout_seconds + kGraceSeconds});
  while (code.wait_for(std::chrono::milliseconds(200)) != std::future_status::ready) {
    thread_.check();
    if (heard_.counter == 0 && no_arrival.timed_out()) {
      fail("rank 0 did not arrive within {} s; {}", arrival_seconds(), arrival_advice());
    }
    if (heard_.counter > 0 && silence.timed_out()) {
      fail("rank 0 has been silent for {} s (--timeout)", rendezvous_.timeout_seconds);
    }
  }
  return code.get();
}

// After a broken run some rank may never answer, and it is the launcher that ends the job.
void Cluster::leave(ExitCode code) {
  const bool orderly = code != ExitCode::broken && code != ExitCode::interrupted;
  const double seconds = orderly ? 10 : 0.5;
  std::fflush(nullptr);
  const bool together = (!server_ || server_->broadcast_exit(code, seconds)) && orderly;
  const bool quiet = thread_.close(together, seconds) && client_.await_workers(seconds);
  // A profiler's buffers are flushed only by exit(), which a stuck thread could block.
  if (quiet) std::exit(static_cast<int>(code));
  _exit(static_cast<int>(code));
}

}  // namespace ringbench
