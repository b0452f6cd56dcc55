// Ends a wait when no rank has made progress for the time that --timeout allows.
#pragma once

#include "tool/base/clock.hpp"
#include "tool/device/progress.hpp"

namespace ringbench {

// Measures for how long no rank has advanced. Ask it several times a second.
class Watchdog {
 public:
  explicit Watchdog(const Watch& watch) : watch_(watch) {}

  bool timed_out();

  // Throws once timed out. `awaited` completes "waiting for ...".
  void check(const char* awaited);

  // check(), and a rest between two polls: none at first, then an eighth of the wait so far.
  void pause(const char* awaited);

 private:
  Watch watch_;
  Stopwatch since_made_;
  Stopwatch since_asked_;
  uint64_t total_ = 0;
  double stalled_seconds_ = 0;
};

}  // namespace ringbench
