// Decides when a function has hung. Its progress cannot be seen, so that takes a limit of time.
#pragma once

#include "tool/problem/job.hpp"

namespace ringbench {

struct WaitLimits {
  double seconds = 0;         // A request may take this long.
  double asleep_seconds = 0;  // No rank may use a processor for this long.
};

// It learns from one function's cases. Once that has hung, later hangs are told sooner, from how
// long its other calls took.
class Patience {
 public:
  Patience(double timeout_seconds, bool is_given)
      : timeout_seconds_(timeout_seconds), is_given_(is_given) {}

  // For starting Python and importing, which may compile or read from a slow disk.
  WaitLimits for_loading() const;
  WaitLimits for_running(const Case& c, DeviceKind device) const;

  // A request for a case has finished after `seconds`, and all ranks slept through
  // `asleep_seconds`.
  void note_success(double seconds, double asleep_seconds);
  void note_hang(bool was_asleep);

 private:
  double timeout_seconds_;
  bool is_given_;
  double longest_seconds_ = 0;
  double longest_asleep_seconds_ = 0;
  bool has_hung_asleep_ = false;
  bool has_hung_awake_ = false;
};

}  // namespace ringbench
