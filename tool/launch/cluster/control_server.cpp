#include "tool/launch/cluster/control_server.hpp"

#include <algorithm>
#include <utility>

#include "tool/device/watchdog.hpp"
#include "tool/launch/cluster/identity.hpp"
#include "tool/launch/interrupt.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

constexpr std::chrono::milliseconds kLongestWait(100);

std::string list_of_ranks(std::vector<int> ranks) {
  constexpr size_t kMostNamed = 8;
  if (ranks.size() == 1) return text("rank {}", ranks.front());
  if (ranks.size() <= kMostNamed) return "ranks " + join(ranks, ", ", " and ");
  const size_t more = ranks.size() - kMostNamed;
  ranks.resize(kMostNamed);
  return text("ranks {} and {} more", join(ranks), more);
}

}  // namespace

class ControlServer::ClusterGroup final : public WorkerGroup {
 public:
  ClusterGroup(ControlServer& server, const std::vector<GroupMember>& members,
               double timeout_seconds)
      : server_(server),
        members_(members),
        board_(members.size()),
        timeout_seconds_(timeout_seconds) {
    for (const GroupMember& member : members) processes_.push_back(member.process);
    const std::lock_guard lock(server.mutex_);
    ++server.group_;
    for (int rank = 0; rank < std::ssize(members); ++rank) {
      state(rank).progress = &board_[rank];
      state(rank).silent_seconds = 0;
      state(rank).reply.reset();
      const ControlMessage start = control::StartWorker{.group = server.group_,
                                                        .members = processes_,
                                                        .cpus = members[rank].cpus,
                                                        .timeout_seconds = timeout_seconds};
      server.thread_.send(processes_[rank], encode(start));
    }
  }

  // NOLINTNEXTLINE(bugprone-exception-escape): the message always holds a value
  ~ClusterGroup() override {
    tell_all(control::StopWorker{idle_});
    const std::lock_guard lock(server_.mutex_);
    for (const int process : processes_) server_.states_[process].progress = nullptr;
  }

  std::span<Progress> board() override { return board_; }
  std::string name(int rank) const override { return members_[rank].name; }
  void send_to_all(const std::string& request) override { tell_all(control::Request{request}); }

  std::optional<std::string> take_reply(int rank) override {
    server_.thread_.check();
    const std::lock_guard lock(server_.mutex_);
    server_.throw_if_any_interrupted();
    return std::exchange(state(rank).reply, std::nullopt);
  }

  void wait() override {
    std::unique_lock lock(server_.mutex_);
    server_.changed_.wait_for(lock, kLongestWait, [&] {
      return std::ranges::any_of(
          server_.states_, [](const ProcessState& state) { return state.progress && state.reply; });
    });
  }

  // From here, a dead process, a stopped one and a cut link all look the same.
  std::optional<std::string> why_lost(int rank) override {
    if (silent_seconds(rank) <= timeout_seconds_) return {};
    return text("has been silent for {} s (--timeout), and was last heard from", timeout_seconds_);
  }

  std::optional<std::string> why_unresponsive(int rank) override {
    if (silent_seconds(rank) <= timeout_seconds_ / 2) return {};
    return "has been silent since it was";
  }

  void shut_down() override { idle_ = true; }

 private:
  ProcessState& state(int rank) const { return server_.states_[processes_[rank]]; }

  double silent_seconds(int rank) const {
    const std::lock_guard lock(server_.mutex_);
    return state(rank).silent_seconds;
  }

  void tell_all(const ControlMessage& message) const {
    const std::string bytes = encode(message);
    for (const int process : processes_) server_.thread_.send(process, bytes);
    server_.backoff_.wake();
  }

  ControlServer& server_;
  std::vector<GroupMember> members_;
  std::vector<Progress> board_;
  double timeout_seconds_;
  std::vector<int> processes_;
  bool idle_ = false;
};

ControlServer::ControlServer(ControlThread& thread, Backoff& backoff, int processes,
                             std::string identity)
    : thread_(thread), backoff_(backoff), identity_(std::move(identity)), states_(processes) {}

bool ControlServer::intercept(int process, const std::string& message) {
  const std::lock_guard lock(mutex_);
  ProcessState& state = states_[process];
  if (state.identity && !message.empty()) return !same_executable(*state.identity, identity_);
  if (state.identity) state.left = true;
  if (!state.identity) state.identity = message;
  changed_.notify_all();
  return true;
}

void ControlServer::handle(int process, const control::Arrival& arrival) {
  const std::lock_guard lock(mutex_);
  states_[process].arrival = arrival;
  thread_.send(process,
               encode(ControlMessage(control::ServerHeartbeat{})));  // This confirms the arrival.
  changed_.notify_all();
}

void ControlServer::handle(int process, const control::WorkerHeartbeat& heartbeat) {
  const std::lock_guard lock(mutex_);
  ProcessState& state = states_[process];
  if (heartbeat.group != group_ || state.progress == nullptr) return;
  if (std::exchange(state.counter, heartbeat.counter) != heartbeat.counter)
    state.progress->advance();
  state.progress->step = heartbeat.step;
  state.progress->waiting = heartbeat.waiting;
}

void ControlServer::handle(int process, control::Reply& reply) {
  const std::lock_guard lock(mutex_);
  if (reply.group == group_) states_[process].reply = std::move(reply.bytes);
  changed_.notify_all();
}

void ControlServer::handle(int process, const control::Interrupted& interrupted) {
  const std::lock_guard lock(mutex_);
  if (!interrupted_) interrupted_ = text("rank {} on {}", process, interrupted.host_name);
}

void ControlServer::throw_if_any_interrupted() const {
  throw_if_interrupted();
  if (interrupted_) throw Error(ExitCode::interrupted, text("{} was interrupted", *interrupted_));
}

void ControlServer::heard(int process, bool midway) {
  const std::lock_guard lock(mutex_);
  ProcessState& state = states_[process];
  state.silent_seconds = 0;
  if (midway && state.progress != nullptr) state.progress->advance();
}

void ControlServer::send_heartbeats(double seconds_since_last) {
  const std::lock_guard lock(mutex_);
  control::ServerHeartbeat heartbeat;
  for (ProcessState& state : states_) {
    state.silent_seconds += seconds_since_last;
    if (state.progress != nullptr) heartbeat.counter += state.progress->counter;
  }
  const std::string message = encode(ControlMessage(heartbeat));
  for (int process = 0; process < std::ssize(states_); ++process) {
    const ProcessState& state = states_[process];
    if (state.arrival && !state.left) thread_.send(process, message);
  }
}

std::vector<int> ControlServer::missing_processes() const {
  std::vector<int> absent;
  for (int process = 0; process < std::ssize(states_); ++process) {
    const ProcessState& state = states_[process];
    const bool foreign = state.identity && !same_executable(*state.identity, identity_);
    if (!state.arrival && !foreign) absent.push_back(process);
  }
  return absent;
}

void ControlServer::await_arrivals(double timeout_seconds, const std::string& advice,
                                   const std::function<void()>& tick) {
  Progress arrived;
  Watchdog watchdog({.board = {&arrived, 1}, .timeout_seconds = timeout_seconds});
  std::unique_lock lock(mutex_);
  for (std::vector<int> absent; !(absent = missing_processes()).empty();) {
    throw_if_any_interrupted();
    thread_.check();
    arrived.counter = states_.size() - absent.size();
    if (watchdog.timed_out())
      fail("{} did not arrive within {} s; {}", list_of_ranks(absent), timeout_seconds, advice);
    changed_.wait_for(lock, kLongestWait);
    lock.unlock();
    tick();
    lock.lock();
  }
}

std::vector<control::Arrival> ControlServer::matching_arrivals() {
  const std::lock_guard lock(mutex_);
  std::vector<control::Arrival> arrivals;
  for (int process = 0; process < std::ssize(states_); ++process) {
    const ProcessState& state = states_[process];
    if (const auto how = difference(*state.identity, identity_)) {
      if (!state.arrival) refuse("rank {} {}", process, *how);
      refuse("rank {} on {} {}", process, state.arrival->host_name, *how);
    }
    arrivals.push_back(*state.arrival);
  }
  return arrivals;
}

std::unique_ptr<WorkerGroup> ControlServer::start_group(const std::vector<GroupMember>& members,
                                                        double timeout_seconds) {
  return std::make_unique<ClusterGroup>(*this, members, timeout_seconds);
}

bool ControlServer::broadcast_exit(ExitCode code, double seconds) {
  std::unique_lock lock(mutex_);
  for (int process = 0; process < std::ssize(states_); ++process) {
    if (states_[process].identity)
      thread_.send(process, encode(ControlMessage(control::Exit{code})));
  }
  backoff_.wake();
  return changed_.wait_for(lock, std::chrono::duration<double>(seconds), [&] {
    return std::ranges::all_of(
        states_, [](const ProcessState& state) { return state.left || !state.identity; });
  });
}

}  // namespace ringbench
