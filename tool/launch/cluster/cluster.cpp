#include "tool/launch/cluster/cluster.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "tool/device/watchdog.hpp"
#include "tool/launch/cluster/folder_channel.hpp"
#include "tool/launch/cluster/identity.hpp"
#include "tool/launch/interrupt.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

Cluster* the_cluster = nullptr;

// The other ranks wait this much longer than rank 0, which can name the rank at fault and has the
// results to save.
constexpr double kGraceSeconds = 3;

constexpr std::chrono::milliseconds kLongestNap(200);

double heartbeat_period(double timeout_seconds) { return std::min(timeout_seconds / 10, 1.0); }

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
      channel_(make_channel()),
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

std::unique_ptr<Channel> Cluster::make_channel() {
  if (!rendezvous_.folder) return std::make_unique<MpiChannel>(launcher_.processes);
  const JobFolders folders(*rendezvous_.folder, launcher_.job);
  if (launcher_.process > 0) return join_in_folder(folders, launcher_.process);
  const JobFolder folder = folders.create();
  rivals_.emplace(folders, folder);
  return serve_in_folder(folder, launcher_.processes);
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
  std::string advice =
      text("the ranks meet in {}, which all hosts must share (--rendezvous)",
           quote(std::filesystem::absolute(*rendezvous_.folder).lexically_normal().string()));
  if (!launcher_.job.master_address.empty()) {
    advice += ", and without torchrun's --rdzv-id all nodes need the same --master-addr";
  }
  return advice;
}

void Cluster::await_arrivals() {
  server_->await_arrivals(arrival_seconds(), arrival_advice(), [&] {
    if (rivals_) rivals_->check();
  });
  if (rivals_) rivals_->finish();
  arrivals_ = server_->matching_arrivals();
}

// Launchers kill every process as soon as one has ended. So a rank that is interrupted passes that
// on, and stays until rank 0 has printed the finished cases. Returns whether rank 0 gave its
// `code`.
bool Cluster::outlast_rank_0(const std::future<ExitCode>& code) {
  send_to_rank_0(control::Interrupted{.host_name = launcher_.host_name});
  Watchdog silence({.board = {&heard_, 1}, .timeout_seconds = kGraceSeconds});
  while (code.wait_for(kLongestNap) != std::future_status::ready) {
    if (silence.timed_out()) return false;
  }
  return true;
}

ExitCode Cluster::serve() {
  std::future<ExitCode> code = told_to_leave_.get_future();
  Watchdog no_arrival(
      {.board = {&heard_, 1}, .timeout_seconds = arrival_seconds() + kGraceSeconds});
  Watchdog silence(
      {.board = {&heard_, 1}, .timeout_seconds = rendezvous_.timeout_seconds + kGraceSeconds});
  while (code.wait_for(kLongestNap) != std::future_status::ready) {
    thread_.check();
    try {
      throw_if_interrupted();
    } catch (const Error&) {
      if (heard_.counter == 0 || !outlast_rank_0(code)) throw;
      break;
    }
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
