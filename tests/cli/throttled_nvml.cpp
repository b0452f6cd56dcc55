// Stands in for NVIDIA's management library on a GPU that is always at its power cap. It tells how
// much memory is free only if RINGBENCH_SIM_FREE_MEMORY gives the bytes.
#include <cstdlib>

struct MemoryInfo {
  unsigned long long total;
  unsigned long long free;
  unsigned long long used;
};

extern "C" {

int nvmlInit_v2() { return 0; }

int nvmlDeviceGetHandleByUUID(const char* uuid, const void** gpu) {
  *gpu = uuid;
  return 0;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(void* /*gpu*/, unsigned long long* reasons) {
  *reasons = 0x4;
  return 0;
}

int nvmlDeviceGetMemoryInfo(void* /*gpu*/, MemoryInfo* memory) {
  constexpr int kNotSupported = 3;
  const char* bytes = std::getenv("RINGBENCH_SIM_FREE_MEMORY");
  if (bytes == nullptr) return kNotSupported;
  *memory = {.free = std::strtoull(bytes, nullptr, 10)};
  return 0;
}
}
