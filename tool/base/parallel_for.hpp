// Runs a loop's iterations on several threads, for work that is not timed. The threads are not
// OpenMP's, because those would go on spinning into the timed run that follows.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

namespace ringbench {

class ParallelFor {
 public:
  // `poll` is called on the calling thread many times a second while tasks run. If it throws, as it
  // may after Ctrl-C or the death of a rank, the tasks are cancelled.
  explicit ParallelFor(
      int threads, std::function<void()> poll = [] {})
      : threads_(threads), poll_(std::move(poll)) {}

  int threads() const { return threads_; }

  // Runs task(0) to task(count - 1), and rethrows the first exception.
  void run(int64_t count, const std::function<void(int64_t)>& task);

  // A long task should call this now and then. It throws if the tasks were cancelled.
  void checkpoint() const {
    if (cancelled_.load(std::memory_order_relaxed)) throw Cancelled{};
  }

 private:
  struct Cancelled {};

  int threads_;
  std::function<void()> poll_;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace ringbench
