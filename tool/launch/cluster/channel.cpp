#include "tool/launch/cluster/channel.hpp"

#include <algorithm>
#include <thread>
#include <utility>

namespace ringbench {

void Backoff::wake() {
  {
    const std::lock_guard lock(mutex_);
    woken_ = true;
  }
  changed_.notify_one();
}

void Backoff::sleep(double longest_seconds) {
  constexpr double kEagerSeconds = 100e-6;  // A shorter wait is not worth a sleep.
  const double idle = idle_.seconds();
  if (idle < kEagerSeconds) std::this_thread::yield();
  std::unique_lock lock(mutex_);
  if (idle >= kEagerSeconds) {
    const std::chrono::duration<double> pause(std::min(idle / 8, longest_seconds));
    changed_.wait_for(lock, pause, [&] { return woken_; });
  }
  if (std::exchange(woken_, false)) idle_ = {};
}

}  // namespace ringbench
