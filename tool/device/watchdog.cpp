#include "tool/device/watchdog.hpp"

#include <algorithm>
#include <thread>

#include "tool/problem/fail.hpp"

namespace ringbench {

bool Watchdog::timed_out() {
  uint64_t total = 0;
  for (const Progress& rank : watch_.board) total += rank.counter.load(std::memory_order_relaxed);
  // The clock runs on during Ctrl-Z, so a long gap between two questions counts as a short one.
  constexpr double kLongestGap = 0.25;
  stalled_seconds_ =
      total == total_ ? stalled_seconds_ + std::min(since_asked_.seconds(), kLongestGap) : 0;
  total_ = total;
  since_asked_ = {};
  return stalled_seconds_ > watch_.timeout_seconds;
}

void Watchdog::check(const char* awaited) {
  if (timed_out()) {
    fail("no rank made progress for {} s while waiting for {}", watch_.timeout_seconds, awaited);
  }
}

void Watchdog::pause(const char* awaited) {
  check(awaited);
  const double waited = since_made_.seconds();
  if (waited < 200e-6) return std::this_thread::yield();
  std::this_thread::sleep_for(std::chrono::duration<double>(std::min(waited / 8, 2e-3)));
}

}  // namespace ringbench
