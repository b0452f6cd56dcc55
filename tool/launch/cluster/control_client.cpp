#include "tool/launch/cluster/control_client.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "tool/problem/fail.hpp"

namespace ringbench {

// One worker, which lasts as long as its group.
class ControlClient::WorkerThread {
 public:
  WorkerThread(const control::StartWorker& start, const ControlClient& client)
      : start_(start),
        client_(client),
        board_(start.members.size() + 1),
        watch_{board_, static_cast<int>(std::ranges::find(start.members, client.process_) -
                                        start.members.begin())} {}

  void work() {
    const cpu_set_t cpus = cpu_set_of(start_.cpus);
    if (!start_.cpus.empty())
      sched_setaffinity(0, sizeof cpus, &cpus);  // Its threads inherit this.
    client_.worker_main_(
        {.watch = watch_,
         .ranks = static_cast<int>(start_.members.size()),
         .make_transport = [this](Device& device,
                                  const Watch& watch) { return transport(device, watch); },
         .next_request = [this] { return next_request(); },
         .reply =
             [this](std::string reply) {
               client_.send_(heartbeat());
               client_.send_(control::Reply{start_.group, std::move(reply)});
             },
         .halt =
             [] {
               while (true) pause();
             }});
  }

  // An empty optional ends the worker.
  void push(std::optional<std::string> request) {
    const std::lock_guard lock(mutex_);
    requests_.push_back(std::move(request));
    changed_.notify_one();
  }

  control::WorkerHeartbeat heartbeat() const {
    const Progress& own = watch_.own();
    return {
        .group = start_.group, .counter = own.counter, .step = own.step, .waiting = own.waiting};
  }

  Progress& all_ranks() { return board_.back(); }

 private:
  std::optional<std::string> next_request() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !requests_.empty(); });
    std::optional<std::string> request = std::move(requests_.front());
    requests_.pop_front();
    return request;
  }

  std::unique_ptr<Transport> transport(Device& device, const Watch& watch) const {
    if (client_.mpi_ != nullptr)
      return client_.mpi_->transport(start_.members, start_.group, device, watch);
    return make_host_transport(0, 1, device, [](const std::vector<Message>&) {
      fail("only NCCL connects ranks that were started without MPI");
    });
  }

  control::StartWorker start_;
  const ControlClient& client_;
  // Only this worker's own entry changes, and one more at the end, which stands for all the ranks.
  std::vector<Progress> board_;
  Watch watch_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::optional<std::string>> requests_;
};

ControlClient::ControlClient(int process, WorkerMain worker_main, MpiChannel* mpi, Send send)
    : process_(process), worker_main_(worker_main), mpi_(mpi), send_(std::move(send)) {}

void ControlClient::handle(const control::StartWorker& start) {
  worker_ = std::make_shared<WorkerThread>(start, *this);
  std::packaged_task<void()> task([worker = worker_, previous = last_ended_] {
    if (previous.valid()) previous.wait();  // The last worker frees its memory first.
    worker->work();
  });
  last_ended_ = task.get_future();
  std::thread(std::move(task)).detach();
}

void ControlClient::handle(const control::Request& request) { worker_->push(request.bytes); }

void ControlClient::handle(const control::StopWorker& stop) {
  std::exchange(worker_, nullptr)->push(std::nullopt);
  if (stop.idle) return;
  last_ended_ = {};
  abandoned_one_ = true;
}

void ControlClient::handle(const control::ServerHeartbeat& heartbeat) {
  if (worker_) worker_->all_ranks().counter = heartbeat.counter;
}

void ControlClient::send_heartbeat() const {
  if (worker_) send_(worker_->heartbeat());
}

bool ControlClient::await_workers(double seconds) const {
  const std::chrono::duration<double> longest(seconds);
  return !worker_ && !abandoned_one_ &&
         (!last_ended_.valid() || last_ended_.wait_for(longest) == std::future_status::ready);
}

}  // namespace ringbench
