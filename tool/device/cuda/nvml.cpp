#include "tool/device/cuda/nvml.hpp"

#include "tool/device/library.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench::cuda {

// nvmlMemory_t, in bytes.
struct NvmlGpu::MemoryInfo {
  unsigned long long total;
  unsigned long long free;
  unsigned long long used;
};

NvmlGpu::NvmlGpu(const std::string& uuid) {
  const Library nvml = Library::find("libnvidia-ml.so.1", "nvml");
  if (!nvml) return;
  int (*start)() = nullptr;
  int (*find)(const char*, void**) = nullptr;
  try {
    nvml.bind(start, "nvmlInit_v2");
    nvml.bind(find, "nvmlDeviceGetHandleByUUID");
    nvml.bind(reasons_, "nvmlDeviceGetCurrentClocksThrottleReasons");
    nvml.bind(memory_, "nvmlDeviceGetMemoryInfo");
  } catch (const Error&) {
    return;  // a driver without these calls is no reason to stop a run
  }
  if (start() != 0 || find(uuid.c_str(), &gpu_) != 0) gpu_ = nullptr;
}

bool NvmlGpu::throttled() const {
  // nvml.h: the power cap, a hardware slowdown, heat (software, hardware) and the power brake.
  constexpr unsigned long long kSlowdowns = 0x4 | 0x8 | 0x20 | 0x40 | 0x80;
  unsigned long long reasons = 0;
  return gpu_ != nullptr && reasons_(gpu_, &reasons) == 0 && (reasons & kSlowdowns) != 0;
}

std::optional<int64_t> NvmlGpu::free_memory_bytes() const {
  MemoryInfo memory{};
  if (gpu_ == nullptr || memory_(gpu_, &memory) != 0) return {};
  return static_cast<int64_t>(memory.free);
}

}  // namespace ringbench::cuda
