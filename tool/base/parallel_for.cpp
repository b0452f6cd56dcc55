#include "tool/base/parallel_for.hpp"

#include <algorithm>
#include <future>
#include <vector>

namespace ringbench {

void ParallelFor::run(int64_t count, const std::function<void(int64_t)>& task) {
  std::atomic<int64_t> next = 0;
  const auto work = [&] {
    for (int64_t index = next++; index < count; index = next++) {
      checkpoint();
      task(index);
    }
  };
  std::vector<std::future<void>> workers;  // Each waits for its thread when it is destroyed.
  try {
    for (int64_t i = 0; i < std::min<int64_t>(threads_, count); ++i) {
      workers.push_back(std::async(std::launch::async, work));
    }
    for (std::future<void>& worker : workers) {
      while (worker.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) poll_();
      worker.get();
    }
  } catch (...) {
    cancelled_ = true;
    throw;
  }
}

}  // namespace ringbench
