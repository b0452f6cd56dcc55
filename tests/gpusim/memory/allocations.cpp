#include "tests/gpusim/memory/allocations.hpp"

#include <cstring>
#include <map>
#include <mutex>

namespace gpusim {
namespace {

// Linux maps nothing of its own accord between 32 and 64 TiB.
constexpr uint64_t kDeviceBegin = uint64_t{1} << 45;
constexpr uint64_t kDeviceEnd = uint64_t{1} << 46;
constexpr uint64_t kGap = uint64_t{1} << 22;
constexpr uint64_t kAlignment = 256;

struct Heap {
  std::mutex mutex;
  std::map<uint64_t, Allocation, std::greater<>> allocations;
  uint64_t next_address = kDeviceBegin + kAlignment;
};

// Never destroyed: streams may still be running when the process exits.
Heap& heap() {
  static auto* const instance = new Heap;
  return *instance;
}

std::shared_ptr<std::byte> poisoned(uint64_t bytes) {
  void* data = std::memset(operator new(bytes, std::align_val_t{kAlignment}), kPoisonByte, bytes);
  return {static_cast<std::byte*>(data),
          [](std::byte* start) { operator delete(start, std::align_val_t{kAlignment}); }};
}

}  // namespace

Allocation allocate(int device, uint64_t bytes) {
  Allocation allocation{.bytes = bytes, .device = device, .data = poisoned(bytes)};
  const std::scoped_lock lock(heap().mutex);
  allocation.address = device == kHost ? address_of(allocation.data.get()) : heap().next_address;
  heap().next_address += (bytes / kGap + 2) * kGap;
  return heap().allocations[allocation.address] = allocation;
}

void release(uint64_t address) {
  const std::scoped_lock lock(heap().mutex);
  heap().allocations.erase(address);
}

uint64_t bytes_in_use(int device) {
  const std::scoped_lock lock(heap().mutex);
  uint64_t bytes = 0;
  for (const auto& [address, allocation] : heap().allocations) {
    if (allocation.device == device) bytes += allocation.bytes;
  }
  return bytes;
}

Allocation allocation_before(uint64_t address) {
  const std::scoped_lock lock(heap().mutex);
  const auto found = heap().allocations.lower_bound(address);
  return found == heap().allocations.end() ? Allocation{} : found->second;
}

bool is_device_address(uint64_t address) { return address >= kDeviceBegin && address < kDeviceEnd; }

bool is_pinned(uint64_t address) {
  const Allocation allocation = allocation_before(address);
  return allocation.device == kHost && address - allocation.address < allocation.bytes;
}

}  // namespace gpusim
