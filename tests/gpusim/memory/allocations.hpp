// Device memory and pinned host memory. A device address is one that the process never maps, so the
// host faults on it, and none is handed out twice, so a stale one stays invalid.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace gpusim {

// All ones is NaN in bf16, fp16 and fp32, and -1 as an index.
constexpr int kPoisonByte = 0xff;

// The `device` of pinned host memory, whose address is that of its bytes.
constexpr int kHost = -1;

struct Allocation {
  uint64_t address = 0;
  uint64_t bytes = 0;
  int device = kHost;
  std::shared_ptr<std::byte> data;
};

// Aligned to 256 bytes, as CUDA promises, and to nothing more.
Allocation allocate(int device, uint64_t bytes);
void release(uint64_t address);
uint64_t bytes_in_use(int device);

// The allocation that starts at or most closely before the address; an empty one if there is none.
Allocation allocation_before(uint64_t address);

bool is_device_address(uint64_t address);
bool is_pinned(uint64_t address);

inline uint64_t address_of(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

}  // namespace gpusim
