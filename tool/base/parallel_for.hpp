// Threads for the reference. They are not OpenMP's, which would go on spinning into a timed run.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

namespace ringbench {

class ParallelFor {
 public:
  // `attend_to` is called on the calling thread many times a second while tasks run. If it throws
  // (Ctrl-C, a dead rank), the tasks are called off.
  explicit ParallelFor(
      int threads, std::function<void()> attend_to = [] {})
      : threads_(threads), attend_to_(std::move(attend_to)) {}

  int threads() const { return threads_; }

  // Runs task(0) to task(count - 1), and rethrows the first exception.
  void run(int64_t count, const std::function<void(int64_t)>& task);

  // For a long task to call now and then: throws if the work was called off.
  void checkpoint() const {
    if (called_off_.load(std::memory_order_relaxed)) throw CalledOff{};
  }

 private:
  struct CalledOff {};

  int threads_;
  std::function<void()> attend_to_;
  std::atomic<bool> called_off_ = false;
};

}  // namespace ringbench
