#include "tool/launch/local/local_group.hpp"

#include <deque>
#include <thread>

#include "tool/base/clock.hpp"
#include "tool/base/text.hpp"
#include "tool/transport/shared_region.hpp"

namespace ringbench {
namespace {

// Waits until the process has ended, or until `clock` shows `seconds`.
void await_ending(Process& process, const Stopwatch& clock, double seconds) {
  while (!process.ending() && clock.seconds() < seconds) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

class LocalGroup final : public WorkerGroup {
 public:
  LocalGroup(const std::vector<ChildOptions>& children, double timeout_seconds)
      : region_(static_cast<int>(children.size())), timeout_seconds_(timeout_seconds) {
    for (int rank = 0; rank < region_.ranks(); ++rank)
      processes_.emplace_back(rank, region_, children[rank]);
  }

  ~LocalGroup() override {
    for (const Process& process : processes_) process.kill();
  }

  std::span<Progress> board() override { return region_.board(); }
  std::string name(int rank) const override { return text("rank {}", rank); }

  void send_to_all(const std::string& request) override {
    for (Process& process : processes_) process.socket().post(request);
  }

  std::optional<std::string> take_reply(int rank) override {
    MessageSocket& socket = processes_[rank].socket();
    if (socket.transfer()) board()[rank].advance();
    return socket.take();
  }

  void wait() override {
    std::vector<pollfd> requests;
    requests.reserve(processes_.size());
    for (Process& process : processes_) requests.push_back(process.socket().poll_request());
    poll(requests.data(), requests.size(), 100);
  }

  std::optional<std::string> why_lost(int rank) override {
    Process& process = processes_[rank];
    if (!process.socket().closed()) return {};
    await_ending(process, {}, 1);
    return process.ending().value_or("hung up");
  }

  std::optional<std::string> why_unresponsive(int rank) override {
    if (!processes_[rank].is_stopped()) return {};
    return "was stopped";
  }

  void shut_down() override {
    for (Process& process : processes_) process.socket().close();
    const Stopwatch clock;
    for (Process& process : processes_)
      await_ending(process, clock, std::min(timeout_seconds_, 10.0));
  }

 private:
  SharedRegion region_;
  double timeout_seconds_;
  std::deque<Process> processes_;
};

}  // namespace

std::unique_ptr<WorkerGroup> start_local_group(const std::vector<ChildOptions>& children,
                                               double timeout_seconds) {
  return std::make_unique<LocalGroup>(children, timeout_seconds);
}

}  // namespace ringbench
