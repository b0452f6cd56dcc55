// Measures elapsed time, and tells the date.
#pragma once

#include <chrono>
#include <string>

namespace ringbench {

// It starts when it is made. Assign a new one to start again.
class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

// The present time in UTC, in the form of ISO 8601.
std::string utc_now();

}  // namespace ringbench
