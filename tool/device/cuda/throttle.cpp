#include "tool/device/cuda/throttle.hpp"

#include "tool/device/library.hpp"
#include "tool/problem/errors.hpp"

namespace ringbench::cuda {

Throttle::Throttle(const std::string& uuid) {
  const Library nvml = Library::find("libnvidia-ml.so.1", "nvml");
  if (!nvml) return;
  int (*start)() = nullptr;
  int (*find)(const char*, void**) = nullptr;
  try {
    nvml.bind(start, "nvmlInit_v2");
    nvml.bind(find, "nvmlDeviceGetHandleByUUID");
    nvml.bind(reasons_, "nvmlDeviceGetCurrentClocksThrottleReasons");
  } catch (const Error&) {
    return;  // a driver without these calls is no reason to stop a run
  }
  if (start() != 0 || find(uuid.c_str(), &gpu_) != 0) gpu_ = nullptr;
}

bool Throttle::active() const {
  // nvml.h: the power cap, a hardware slowdown, heat (software, hardware) and the power brake.
  constexpr unsigned long long kSlowdowns = 0x4 | 0x8 | 0x20 | 0x40 | 0x80;
  unsigned long long reasons = 0;
  return gpu_ != nullptr && reasons_(gpu_, &reasons) == 0 && (reasons & kSlowdowns) != 0;
}

}  // namespace ringbench::cuda
