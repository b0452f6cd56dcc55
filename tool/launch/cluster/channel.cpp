#include "tool/launch/cluster/channel.hpp"

#include <algorithm>
#include <thread>
#include <utility>

namespace ringbench {

void Backoff::stir() {
  {
    const std::lock_guard lock(mutex_);
    stirred_ = true;
  }
  changed_.notify_one();
}

void Backoff::rest(double longest_seconds) {
  constexpr double kEagerSeconds = 100e-6;  // less than this is not worth falling asleep for
  const double idle = idle_.seconds();
  if (idle < kEagerSeconds) std::this_thread::yield();
  std::unique_lock lock(mutex_);
  if (idle >= kEagerSeconds) {
    const std::chrono::duration<double> rest(std::min(idle / 8, longest_seconds));
    changed_.wait_for(lock, rest, [&] { return stirred_; });
  }
  if (std::exchange(stirred_, false)) idle_ = {};
}

}  // namespace ringbench
