#include "tool/launch/local/local_group.hpp"

#include <deque>
#include <thread>

#include "tool/base/clock.hpp"
#include "tool/base/text.hpp"
#include "tool/transport/shared_region.hpp"

namespace ringbench {
namespace {

// Until `seconds` after `clock`'s start, at most.
void await_ending(Process& process, const Stopwatch& clock, double seconds) {
  while (!process.ending() && clock.seconds() < seconds) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

class LocalGroup final : public WorkerGroup {
 public:
  LocalGroup(int ranks, double timeout_seconds, const std::function<void(Spawn&)>& configure)
      : region_(ranks), timeout_seconds_(timeout_seconds) {
    for (int rank = 0; rank < ranks; ++rank) {
      Spawn spawn{rank, ranks, region_.descriptor()};
      configure(spawn);
      processes_.emplace_back(spawn);
    }
  }

  ~LocalGroup() override {
    for (const Process& process : processes_) process.kill();
  }

  std::span<Progress> board() override { return region_.board(); }
  std::string name(int rank) const override { return text("rank {}", rank); }

  void post(const std::string& request) override {
    for (Process& process : processes_) process.link().post(request);
  }

  std::optional<std::string> take(int rank) override {
    Link& link = processes_[rank].link();
    if (link.pump()) board()[rank].advance();
    return link.take();
  }

  void wait() override {
    std::vector<pollfd> interests;
    interests.reserve(processes_.size());
    for (Process& process : processes_) interests.push_back(process.link().interest());
    poll(interests.data(), interests.size(), 100);
  }

  std::optional<std::string> ending(int rank) override {
    Process& process = processes_[rank];
    if (!process.link().closed()) return {};
    await_ending(process, {}, 1);
    return process.ending().value_or("hung up");
  }

  std::optional<std::string> absence(int rank) override {
    if (!processes_[rank].is_stopped()) return {};
    return "was stopped";
  }

  void dismiss() override {
    for (Process& process : processes_) process.link().close();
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

std::unique_ptr<WorkerGroup> start_children(int ranks, double timeout_seconds,
                                            const std::function<void(Spawn&)>& configure) {
  return std::make_unique<LocalGroup>(ranks, timeout_seconds, configure);
}

}  // namespace ringbench
