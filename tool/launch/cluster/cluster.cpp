#include "tool/launch/cluster/cluster.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "tool/cases/workers.hpp"
#include "tool/device/watchdog.hpp"
#include "tool/launch/cluster/folder_channel.hpp"
#include "tool/launch/cluster/identity.hpp"

namespace ringbench {
namespace {

Cluster* the_cluster = nullptr;

// The others outwait rank 0, which can name the rank at fault and has the results to save.
constexpr double kGraceSeconds = 3;

double beat_for(double timeout_seconds) { return std::min(timeout_seconds / 10, 1.0); }

std::unique_ptr<Channel> channel_for(const Launcher& launcher, const Rendezvous& meeting) {
  if (!meeting.folder) return std::make_unique<MpiChannel>(launcher.processes);
  // NFS forgets its failed lookups in a folder that is opened by name, but not in one opened as
  // ".".
  const auto folder = (std::filesystem::absolute(*meeting.folder) / (".ringbench-" + launcher.job))
                          .lexically_normal();
  return make_folder_channel(folder, launcher.process, launcher.processes, launcher.clash_advice);
}

}  // namespace

Cluster& Cluster::join(const Launcher& launcher, const Rendezvous& meeting,
                       const std::vector<std::string>& argv) {
  the_cluster = new Cluster(launcher, meeting, identity_of(argv));
  the_cluster->switchboard_.start();
  return *the_cluster;
}

Cluster* Cluster::joined() { return the_cluster; }

Cluster::Cluster(Launcher launcher, Rendezvous meeting, const std::string& identity)
    : launcher_(std::move(launcher)),
      meeting_(std::move(meeting)),
      channel_(channel_for(launcher_, meeting_)),
      mpi_(dynamic_cast<MpiChannel*>(channel_.get())),
      switchboard_(*channel_, launcher_.process,
                   {[this](int process, const std::string& message) { receive(process, message); },
                    [this](int process, bool midway) {
                      heard_.advance();
                      if (hub_) hub_->heard(process, midway);
                    },
                    [this] { tick(); }}),
      agent_(launcher_.process, mpi_,
             [this](const Note& note) {
               switchboard_.send(0, encode(note));
               if (std::holds_alternative<note::Answer>(note)) channel_->pacer.stir();
             }),
      beat_seconds_(beat_for(meeting_.timeout_seconds)) {
  if (launcher_.process == 0) {
    hub_.emplace(switchboard_, channel_->pacer, launcher_.processes, identity);
  }
  switchboard_.send(0, identity);
  switchboard_.send(0, encode(Note(note::Arrival{launcher_.host_name, survey_host()})));
}

void Cluster::receive(int process, const std::string& message) {
  if (hub_ && hub_->intercept(process, message)) return;
  Note note = decode_note(message);
  if (const auto* form = std::get_if<note::Form>(&note)) {
    beat_seconds_ = std::min(beat_seconds_, beat_for(form->timeout_seconds));
  }
  std::visit(
      [&](auto& content) {
        if constexpr (requires { agent_.handle(content); }) {
          agent_.handle(content);
        } else if constexpr (requires { hub_->handle(process, content); }) {
          hub_->handle(process, content);
        } else {
          switchboard_.send(0, "");
          channel_->pacer.stir();
          told_to_leave_.set_value(content.code);
        }
      },
      note);
}

void Cluster::tick() {
  if (since_beat_.seconds() < beat_seconds_) return;
  // A job that was suspended as a whole has not been silent.
  const double seconds = std::min(since_beat_.seconds(), 2 * beat_seconds_);
  since_beat_ = {};
  agent_.pulse();
  if (hub_) hub_->beat(seconds);
}

double Cluster::meeting_seconds() const {
  return has_mpi() ? start_up_seconds(meeting_.timeout_seconds) : meeting_.timeout_seconds;
}

std::string Cluster::meeting_advice() const {
  if (has_mpi()) return "check that MPI works between these hosts, or raise --timeout";
  return text("the ranks meet in {}, which all hosts must share (--rendezvous)",
              quote(std::filesystem::absolute(*meeting_.folder).lexically_normal().string()));
}

void Cluster::meet() { seats_ = hub_->meet(meeting_seconds(), meeting_advice()); }

ExitCode Cluster::serve() {
  std::future<ExitCode> code = told_to_leave_.get_future();
  Watchdog unmet({{&heard_, 1}, 0, meeting_seconds() + kGraceSeconds});
  Watchdog silence({{&heard_, 1}, 0, meeting_.timeout_seconds + kGraceSeconds});
  while (code.wait_for(std::chrono::milliseconds(200)) != std::future_status::ready) {
    switchboard_.check();
    if (heard_.counter == 0 && unmet.timed_out()) {
      fail("rank 0 did not arrive within {} s; {}", meeting_seconds(), meeting_advice());
    }
    if (heard_.counter > 0 && silence.timed_out()) {
      fail("rank 0 has been silent for {} s (--timeout)", meeting_.timeout_seconds);
    }
  }
  return code.get();
}

// After a broken run some rank may never answer, and it is the launcher that ends the job.
void Cluster::leave(ExitCode code) {
  const bool orderly = code != ExitCode::broken && code != ExitCode::interrupted;
  const double seconds = orderly ? 10 : 0.5;
  std::fflush(nullptr);
  const bool together = (!hub_ || hub_->dismiss(code, seconds)) && orderly;
  const bool quiet = switchboard_.close(together, seconds) && agent_.await_workers(seconds);
  // A profiler's buffers are flushed only by exit(), which a stuck thread could block.
  quiet ? std::exit(static_cast<int>(code)) : _exit(static_cast<int>(code));
}

}  // namespace ringbench
