#include "tool/launch/cluster/control_server.hpp"

#include <algorithm>
#include <utility>

#include "tool/device/watchdog.hpp"
#include "tool/launch/cluster/identity.hpp"
#include "tool/launch/interrupt.hpp"

namespace ringbench {
namespace {

constexpr std::chrono::milliseconds kLongestWait(100);

std::string some_of(std::vector<int> ranks) {
  constexpr size_t kMostNamed = 8;
  if (ranks.size() == 1) return text("rank {}", ranks.front());
  if (ranks.size() <= kMostNamed) return "ranks " + join(ranks, ", ", " and ");
  const size_t more = ranks.size() - kMostNamed;
  ranks.resize(kMostNamed);
  return text("ranks {} and {} more", join(ranks), more);
}

}  // namespace

class ControlServer::Formed final : public WorkerGroup {
 public:
  Formed(ControlServer& hub, const RankMap& roster, const std::vector<std::vector<int>>& cpus,
         double timeout_seconds)
      : hub_(hub), roster_(roster), board_(cpus.size()), timeout_seconds_(timeout_seconds) {
    for (int rank = 0; rank < std::ssize(cpus); ++rank) processes_.push_back(roster[rank].process);
    const std::lock_guard lock(hub.mutex_);
    ++hub.group_;
    for (int rank = 0; rank < std::ssize(cpus); ++rank) {
      member(rank).progress = &board_[rank];
      member(rank).silent_seconds = 0;
      member(rank).reply.reset();
      const Note form = note::Form{hub.group_, processes_, cpus[rank], timeout_seconds};
      hub.switchboard_.send(processes_[rank], encode(form));
    }
  }

  ~Formed() override {
    tell_all(note::Disband{sound_});
    const std::lock_guard lock(hub_.mutex_);
    for (const int process : processes_) hub_.members_[process].progress = nullptr;
  }

  std::span<Progress> board() override { return board_; }
  std::string name(int rank) const override { return roster_.name(rank); }
  void post(const std::string& request) override { tell_all(note::Ask{request}); }

  std::optional<std::string> take(int rank) override {
    hub_.switchboard_.check();
    const std::lock_guard lock(hub_.mutex_);
    return std::exchange(member(rank).reply, std::nullopt);
  }

  void wait() override {
    std::unique_lock lock(hub_.mutex_);
    hub_.changed_.wait_for(lock, kLongestWait, [&] {
      return std::ranges::any_of(hub_.members_,
                                 [](const Member& m) { return m.progress && m.reply; });
    });
  }

  // From here, a dead process, a stopped one and a cut link all look the same.
  std::optional<std::string> ending(int rank) override {
    if (silent_seconds(rank) <= timeout_seconds_) return {};
    return text("has been silent for {} s (--timeout), and was last heard from", timeout_seconds_);
  }

  std::optional<std::string> absence(int rank) override {
    if (silent_seconds(rank) <= timeout_seconds_ / 2) return {};
    return "has been silent since it was";
  }

  void dismiss() override { sound_ = true; }

 private:
  Member& member(int rank) const { return hub_.members_[processes_[rank]]; }

  double silent_seconds(int rank) const {
    const std::lock_guard lock(hub_.mutex_);
    return member(rank).silent_seconds;
  }

  void tell_all(const Note& note) const {
    const std::string message = encode(note);
    for (const int process : processes_) hub_.switchboard_.send(process, message);
    hub_.pacer_.stir();
  }

  ControlServer& hub_;
  RankMap roster_;
  std::vector<Progress> board_;
  double timeout_seconds_;
  std::vector<int> processes_;
  bool sound_ = false;
};

ControlServer::ControlServer(ControlThread& switchboard, Backoff& pacer, int processes,
                             std::string identity)
    : switchboard_(switchboard),
      pacer_(pacer),
      identity_(std::move(identity)),
      members_(processes) {}

bool ControlServer::intercept(int process, const std::string& message) {
  const std::lock_guard lock(mutex_);
  Member& member = members_[process];
  if (member.identity && !message.empty()) return !same_executable(*member.identity, identity_);
  if (member.identity) member.left = true;
  if (!member.identity) member.identity = message;
  changed_.notify_all();
  return true;
}

void ControlServer::handle(int process, const note::Arrival& arrival) {
  const std::lock_guard lock(mutex_);
  members_[process].arrival = arrival;
  switchboard_.send(process, encode(Note(note::Beat{})));  // so that it knows it has been met
  changed_.notify_all();
}

void ControlServer::handle(int process, const note::Pulse& pulse) {
  const std::lock_guard lock(mutex_);
  Member& member = members_[process];
  if (pulse.group != group_ || member.progress == nullptr) return;
  if (std::exchange(member.counter, pulse.counter) != pulse.counter) member.progress->advance();
  member.progress->step = pulse.step;
  member.progress->waiting = pulse.waiting;
}

void ControlServer::handle(int process, note::Answer& answer) {
  const std::lock_guard lock(mutex_);
  if (answer.group == group_) members_[process].reply = std::move(answer.reply);
  changed_.notify_all();
}

void ControlServer::heard(int process, bool midway) {
  const std::lock_guard lock(mutex_);
  Member& member = members_[process];
  member.silent_seconds = 0;
  if (midway && member.progress != nullptr) member.progress->advance();
}

void ControlServer::beat(double seconds_since_last) {
  const std::lock_guard lock(mutex_);
  note::Beat beat;
  for (Member& member : members_) {
    member.silent_seconds += seconds_since_last;
    if (member.progress != nullptr) beat.counter += member.progress->counter;
  }
  const std::string message = encode(Note(beat));
  for (int process = 0; process < std::ssize(members_); ++process) {
    const Member& member = members_[process];
    if (member.arrival && !member.left) switchboard_.send(process, message);
  }
}

std::vector<int> ControlServer::absentees() const {
  std::vector<int> absent;
  for (int process = 0; process < std::ssize(members_); ++process) {
    const Member& member = members_[process];
    const bool foreign = member.identity && !same_executable(*member.identity, identity_);
    if (!member.arrival && !foreign) absent.push_back(process);
  }
  return absent;
}

std::vector<RankSlot> ControlServer::meet(double timeout_seconds, const std::string& advice) {
  Progress arrivals;
  Watchdog stall({{&arrivals, 1}, 0, timeout_seconds});
  std::unique_lock lock(mutex_);
  for (std::vector<int> absent; !(absent = absentees()).empty();) {
    throw_if_interrupted();
    switchboard_.check();
    arrivals.counter = members_.size() - absent.size();
    if (stall.timed_out())
      fail("{} did not arrive within {} s; {}", some_of(absent), timeout_seconds, advice);
    changed_.wait_for(lock, kLongestWait);
  }
  std::vector<RankSlot> seats;
  for (int process = 0; process < std::ssize(members_); ++process) {
    const Member& member = members_[process];
    if (const auto how = difference(*member.identity, identity_)) {
      refuse("rank {}{} {}", process, member.arrival ? " on " + member.arrival->host_name : "",
             *how);
    }
    seats.push_back({process, member.arrival->host_name, member.arrival->host});
  }
  return seats;
}

std::unique_ptr<WorkerGroup> ControlServer::form(const RankMap& roster,
                                                 const std::vector<std::vector<int>>& cpus,
                                                 double timeout_seconds) {
  return std::make_unique<Formed>(*this, roster, cpus, timeout_seconds);
}

bool ControlServer::dismiss(ExitCode code, double seconds) {
  std::unique_lock lock(mutex_);
  for (int process = 0; process < std::ssize(members_); ++process) {
    if (members_[process].identity) switchboard_.send(process, encode(Note(note::Leave{code})));
  }
  pacer_.stir();
  return changed_.wait_for(lock, std::chrono::duration<double>(seconds), [&] {
    return std::ranges::all_of(members_, [](const Member& m) { return m.left || !m.identity; });
  });
}

}  // namespace ringbench
