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
  std::vector<std::future<void>> members;  // each joins when destroyed
  try {
    for (int64_t i = 0; i < std::min<int64_t>(threads_, count); ++i) {
      members.push_back(std::async(std::launch::async, work));
    }
    for (std::future<void>& member : members) {
      while (member.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready)
        attend_to_();
      member.get();
    }
  } catch (...) {
    called_off_ = true;
    throw;
  }
}

}  // namespace ringbench
