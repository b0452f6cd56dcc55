// Versions, devices and their properties.
#include <cstdio>

#include "tests/gpusim/runtime/api.hpp"

using namespace gpusim;

namespace {

void check_device(int device) {
  if (static_cast<size_t>(device) >= machine().gpus.size()) give_up(cudaErrorInvalidDevice);
}

int attribute(cudaDeviceAttr which) {
  const Chip& chip = machine().chip;
  switch (which) {
    case cudaDevAttrComputeCapabilityMajor:
      return chip.architecture / 10;
    case cudaDevAttrComputeCapabilityMinor:
      return chip.architecture % 10;
    case cudaDevAttrMultiProcessorCount:
      return chip.multiprocessors;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin:
      return chip.shared_bytes;
    case cudaDevAttrMaxSharedMemoryPerBlock:
      return kDefaultSharedBytes;
    case cudaDevAttrMaxThreadsPerBlock:
      return kMaxThreadsPerBlock;
    case cudaDevAttrComputeMode:
      return cudaComputeModeDefault;
    default:
      fail(cudaErrorInvalidValue, "not modelled: device attribute %d", which);
  }
}

}  // namespace

cudaError_t cudaDriverGetVersion(int* driverVersion) {
  *driverVersion = machine().has_driver ? CUDART_VERSION : 0;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* runtimeVersion) {
  *runtimeVersion = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  return api_call([&] { *count = static_cast<int>(machine().gpus.size()); });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  return api_call([&] {
    check_device(device);
    *prop = {};
    std::snprintf(prop->name, sizeof(prop->name), "Simulated sm_%d", machine().chip.architecture);
    prop->uuid = uuid_of(machine().gpus[device]);
    prop->totalGlobalMem = machine().memory_bytes;
    prop->major = attribute(cudaDevAttrComputeCapabilityMajor);
    prop->minor = attribute(cudaDevAttrComputeCapabilityMinor);
    prop->multiProcessorCount = attribute(cudaDevAttrMultiProcessorCount);
    prop->l2CacheSize = 64 << 10;  // small, since flushing it is interpreted too
    prop->sharedMemPerBlock = attribute(cudaDevAttrMaxSharedMemoryPerBlock);
    prop->sharedMemPerBlockOptin = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
    prop->maxThreadsPerBlock = attribute(cudaDevAttrMaxThreadsPerBlock);
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int device) {
  return api_call([&] {
    check_device(device);
    *value = attribute(attr);
  });
}

cudaError_t cudaSetDevice(int device) {
  return api_call([&] {
    check_device(device);
    if (machine().memory_bytes == 0) give_up(cudaErrorMemoryAllocation);  // no room for a context
    current_device() = device;
  });
}

cudaError_t cudaGetDevice(int* device) {
  return api_call([&] { *device = current_device(); });
}

// Waiting always sleeps and pinned memory is always mapped, so valid flags change nothing.
cudaError_t cudaSetDeviceFlags(unsigned flags) {
  return api_call([&] {
    if ((flags & ~unsigned{cudaDeviceMask}) != 0) give_up(cudaErrorInvalidValue);
  });
}

cudaError_t cudaDeviceSynchronize() {
  return api_call([] { scheduler().wait(scheduler().end_of_device(current_device())); });
}
