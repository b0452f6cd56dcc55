#include "tool/impl/patience.hpp"

#include "tool/launch/worker_group.hpp"

namespace ringbench {
namespace {

constexpr double kFirstAsleepSeconds = 5;
constexpr double kLaterAsleepSeconds = 1;
constexpr double kLaterAwakeSeconds = 5;

// The time of a very slow function, which computes every score whatever the mask. A long case
// therefore gets the time that it needs.
double seconds_of_slow_work(const Case& c, DeviceKind device) {
  const double slow_rate = device == DeviceKind::cuda ? 1e12 : 2e9;
  const double scores = static_cast<double>(c.batch * c.heads * c.groups * c.micro_batches) *
                        static_cast<double>(c.query_len) * static_cast<double>(c.seq_len);
  const double passes = c.backward ? 3.5 : 1;
  return 2 * scores * static_cast<double>(c.head_dim + c.value_dim) * passes / slow_rate;
}

}  // namespace

WaitLimits Patience::for_loading() const {
  return {.seconds = start_up_seconds(timeout_seconds_), .asleep_seconds = timeout_seconds_};
}

WaitLimits Patience::for_running(const Case& c, DeviceKind device) const {
  WaitLimits limits{.seconds = timeout_seconds_, .asleep_seconds = timeout_seconds_};
  if (!is_given_) {
    const double least = has_hung_asleep_ ? kLaterAsleepSeconds : kFirstAsleepSeconds;
    limits.asleep_seconds = std::max(least, 3 * longest_asleep_seconds_);
    if (has_hung_awake_)
      limits.seconds = std::min(limits.seconds, std::max(kLaterAwakeSeconds, 5 * longest_seconds_));
  }
  const double work = seconds_of_slow_work(c, device);
  limits.seconds += work;
  if (device == DeviceKind::cuda) limits.asleep_seconds += work;  // A GPU works while they sleep.
  return limits;
}

void Patience::note_success(double seconds, double asleep_seconds) {
  longest_seconds_ = std::max(longest_seconds_, seconds);
  longest_asleep_seconds_ = std::max(longest_asleep_seconds_, asleep_seconds);
}

void Patience::note_hang(bool was_asleep) {
  (was_asleep ? has_hung_asleep_ : has_hung_awake_) = true;
}

}  // namespace ringbench
