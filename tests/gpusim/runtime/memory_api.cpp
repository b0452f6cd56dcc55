// Allocation and copies. A copy keeps the host waiting no longer than CUDA promises to.
#include <cstring>

#include "tests/gpusim/runtime/api.hpp"

using namespace gpusim;

namespace {

void* pointer_to(const Allocation& allocation) {
  return reinterpret_cast<void*>(allocation.address);
}

uint64_t free_bytes() { return machine().memory_bytes - bytes_in_use(current_device()); }

// Freeing waits for the device, as it does in CUDA.
void free_allocation(void* pointer, bool on_host) {
  if (pointer == nullptr) return;
  const Allocation allocation = allocation_before(address_of(pointer));
  if (pointer_to(allocation) != pointer || (allocation.device == kHost) != on_host) {
    fail(cudaErrorInvalidValue, "freeing %p, which is no live allocation of this kind", pointer);
  }
  scheduler().wait(scheduler().end_of_device(on_host ? current_device() : allocation.device));
  release(allocation.address);
}

enum class Place { device, pinned, pageable };

Place place_of(const void* pointer, size_t bytes) {
  const uint64_t address = address_of(pointer);
  if (!is_device_address(address) && !is_pinned(address)) return Place::pageable;
  const Allocation allocation = allocation_before(address);
  if (address - allocation.address + bytes > allocation.bytes) {
    fail(cudaErrorInvalidValue, "out of bounds: %zu bytes at %p in an allocation of %lu at %#lx",
         bytes, pointer, allocation.bytes, allocation.address);
  }
  return allocation.device == kHost ? Place::pinned : Place::device;
}

void check_direction(cudaMemcpyKind kind, Place to, Place from) {
  const bool to_device = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
  const bool from_device = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
  if (kind == cudaMemcpyDefault) return;
  if (to_device == (to == Place::device) && from_device == (from == Place::device)) return;
  fail(cudaErrorInvalidValue, "the pointers of a copy do not match its cudaMemcpyKind %d", kind);
}

// A pageable source is staged at once, so even cudaMemcpy may return before the device has it.
void copy(void* target, const void* source, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream,
          bool synchronous) {
  if (bytes == 0) return;
  const Place to = place_of(target, bytes);
  const Place from = place_of(source, bytes);
  check_direction(kind, to, from);
  const auto drain = [&] { scheduler().wait(scheduler().end_of_stream(stream)); };
  std::vector<std::byte> staged;
  if (from == Place::pageable) {
    if (synchronous || to != Place::device) drain();
    staged.assign(static_cast<const std::byte*>(source),
                  static_cast<const std::byte*>(source) + bytes);
  }
  auto transfer = [=, staged = std::move(staged)](MemoryView& memory) {
    std::memmove(to == Place::pageable ? target : memory.write(target, bytes),
                 from == Place::pageable ? staged.data() : memory.read(source, bytes), bytes);
  };
  scheduler().enqueue(stream,
                      {"a copy of " + std::to_string(bytes) + " bytes", std::move(transfer)});
  const bool host_to_host = to != Place::device && from != Place::device;
  const bool uses_pinned = to == Place::pinned || from == Place::pinned;
  if (to == Place::pageable || host_to_host || (synchronous && uses_pinned)) drain();
}

}  // namespace

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return api_call([&] {
    *free = free_bytes();
    *total = machine().memory_bytes;
  });
}

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  return api_call([&] {
    if (size > free_bytes()) give_up(cudaErrorMemoryAllocation);
    *devPtr = size == 0 ? nullptr : pointer_to(allocate(current_device(), size));
  });
}

cudaError_t cudaHostAlloc(void** pHost, size_t size, unsigned) {
  return api_call([&] { *pHost = size == 0 ? nullptr : pointer_to(allocate(kHost, size)); });
}

cudaError_t cudaHostGetDevicePointer(void** pDevice, void* pHost, unsigned flags) {
  return api_call([&] {
    if (flags != 0 || !is_pinned(address_of(pHost))) give_up(cudaErrorInvalidValue);
    *pDevice = pHost;
  });
}

cudaError_t cudaFree(void* devPtr) {
  return api_call([&] { free_allocation(devPtr, false); });
}

cudaError_t cudaFreeHost(void* ptr) {
  return api_call([&] { free_allocation(ptr, true); });
}

cudaError_t cudaMemcpy(void* dst, const void* src, size_t count, cudaMemcpyKind kind) {
  return api_call([&] { copy(dst, src, count, kind, nullptr, true); });
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return api_call([&] { copy(dst, src, count, kind, stream, false); });
}

cudaError_t cudaMemsetAsync(void* devPtr, int value, size_t count, cudaStream_t stream) {
  return api_call([&] {
    if (count == 0) return;
    if (place_of(devPtr, count) == Place::pageable) {
      fail(cudaErrorInvalidValue, "cudaMemset of %p, which is pageable host memory", devPtr);
    }
    const auto fill = [=](MemoryView& view) {
      std::memset(view.write(devPtr, count), value, count);
    };
    scheduler().enqueue(stream, {"a memset of " + std::to_string(count) + " bytes", fill});
  });
}

cudaError_t cudaMemset(void* devPtr, int value, size_t count) {
  return cudaMemsetAsync(devPtr, value, count, nullptr);
}
