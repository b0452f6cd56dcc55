// What the driver's management library says about a GPU. Unlike CUDA, it opens no context there.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace ringbench::cuda {

class NvmlGpu {
 public:
  explicit NvmlGpu(const std::string& uuid);

  // Whether it holds its clock back, for power or heat. False where the library is missing or will
  // not say.
  bool throttled() const;

  // Unset where the library is missing or will not say.
  std::optional<int64_t> free_memory_bytes() const;

 private:
  struct MemoryInfo;

  void* gpu_ = nullptr;
  int (*reasons_)(void*, unsigned long long*) = nullptr;
  int (*memory_)(void*, MemoryInfo*) = nullptr;
};

}  // namespace ringbench::cuda
