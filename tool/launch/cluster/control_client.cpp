#include "tool/launch/cluster/control_client.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "tool/cases/worker/worker.hpp"

namespace ringbench {

// One worker, from a group's forming to its end.
class ControlClient::WorkerThread {
 public:
  WorkerThread(const note::Form& form, const ControlClient& agent)
      : form_(form),
        agent_(agent),
        board_(form.members.size() + 1),
        watch_{board_, static_cast<int>(std::ranges::find(form.members, agent.process_) -
                                        form.members.begin())} {}

  void work() {
    const cpu_set_t cpus = cpu_set_of(form_.cpus);
    if (!form_.cpus.empty()) sched_setaffinity(0, sizeof cpus, &cpus);  // its threads inherit it
    serve({.watch = watch_,
           .ranks = static_cast<int>(form_.members.size()),
           .transport = [this](Device& device,
                               const Watch& watch) { return transport(device, watch); },
           .next_request = [this] { return next_request(); },
           .reply =
               [this](std::string reply) {
                 agent_.report_(pulse());
                 agent_.report_(note::Answer{form_.group, std::move(reply)});
               },
           .halt =
               [] {
                 while (true) pause();
               }});
  }

  // Nothing ends the shift.
  void hand_in(std::optional<std::string> request) {
    const std::lock_guard lock(mutex_);
    requests_.push_back(std::move(request));
    changed_.notify_one();
  }

  note::Pulse pulse() const {
    const Progress& own = watch_.own();
    return {form_.group, own.counter, own.step, own.waiting};
  }

  Progress& everyone() { return board_.back(); }

 private:
  std::optional<std::string> next_request() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !requests_.empty(); });
    std::optional<std::string> request = std::move(requests_.front());
    requests_.pop_front();
    return request;
  }

  std::unique_ptr<Transport> transport(Device& device, const Watch& watch) const {
    if (agent_.mpi_ != nullptr)
      return agent_.mpi_->transport(form_.members, form_.group, device, watch);
    return make_host_transport(0, 1, device, [](const std::vector<Message>&) {
      fail("only NCCL connects ranks that were started without MPI");
    });
  }

  note::Form form_;
  const ControlClient& agent_;
  std::vector<Progress> board_;  // only its own entry moves, and the last, for all the others
  Watch watch_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::optional<std::string>> requests_;
};

ControlClient::ControlClient(int process, MpiChannel* mpi, Report report)
    : process_(process), mpi_(mpi), report_(std::move(report)) {}

void ControlClient::handle(const note::Form& form) {
  shift_ = std::make_shared<WorkerThread>(form, *this);
  std::packaged_task<void()> task([shift = shift_, previous = last_ended_] {
    if (previous.valid()) previous.wait();  // for its memory
    shift->work();
  });
  last_ended_ = task.get_future();
  std::thread(std::move(task)).detach();
}

void ControlClient::handle(const note::Ask& ask) { shift_->hand_in(ask.request); }

void ControlClient::handle(const note::Disband& disband) {
  std::exchange(shift_, nullptr)->hand_in(std::nullopt);
  if (disband.sound) return;
  last_ended_ = {};
  left_one_behind_ = true;
}

void ControlClient::handle(const note::Beat& beat) {
  if (shift_) shift_->everyone().counter = beat.counter;
}

void ControlClient::pulse() const {
  if (shift_) report_(shift_->pulse());
}

bool ControlClient::await_workers(double seconds) const {
  const std::chrono::duration<double> longest(seconds);
  return !shift_ && !left_one_behind_ &&
         (!last_ended_.valid() || last_ended_.wait_for(longest) == std::future_status::ready);
}

}  // namespace ringbench
