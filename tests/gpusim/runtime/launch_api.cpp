// Launches, and the hooks through which nvcc's generated code registers and launches kernels.
#include <atomic>
#include <cstring>

#include "tests/gpusim/core/lanes.hpp"
#include "tests/gpusim/runtime/api.hpp"
#include "tests/gpusim/runtime/kernels.hpp"

using namespace gpusim;

namespace {

// What <<<>>> holds while the arguments are evaluated, which may launch kernels too.
struct Configuration {
  dim3 grid;
  dim3 block;
  size_t shared_bytes;
  cudaStream_t stream;
};
thread_local std::vector<Configuration> configurations;

void check_size(const char* what, dim3 size, dim3 limit, uint64_t most, const Entry& entry) {
  const bool fits = size.x <= limit.x && size.y <= limit.y && size.z <= limit.z;
  if (fits && volume(size) > 0 && volume(size) <= most) return;
  fail(cudaErrorInvalidConfiguration, "launch limit: a %s of (%u, %u, %u) is not allowed; in %s",
       what, size.x, size.y, size.z, entry.name.c_str());
}

void check_launch(Kernel& kernel, const Configuration& launch) {
  const Entry& entry = kernel.entry();
  check_size("grid", launch.grid, kMaxGrid, volume(kMaxGrid), entry);
  check_size("block", launch.block, kMaxBlock, entry.max_threads, entry);
  if (launch.shared_bytes > static_cast<size_t>(kernel.dynamic_shared_limit())) {
    fail(cudaErrorInvalidValue,
         "shared-memory limit: %zu dynamic bytes exceed the %d opted in to; in %s",
         launch.shared_bytes, kernel.dynamic_shared_limit(), entry.name.c_str());
  }
  if (scheduler().device_of(launch.stream) != current_device()) {
    fail(cudaErrorInvalidResourceHandle, "the stream is another device's; in %s",
         entry.name.c_str());
  }
}

std::vector<std::byte> pack_parameters(const Layout& layout, void** arguments) {
  std::vector<std::byte> packed(layout.bytes);
  for (const Variable& parameter : layout.variables) {
    std::memcpy(&packed[parameter.offset], *arguments++, parameter.bytes);
  }
  return packed;
}

void run(const Launch& launch, MemoryView& memory) {
  if (const auto& forms = launch.program->unmodelled; !forms.empty()) {
    fail(cudaErrorIllegalInstruction, "not modelled: %s, the first of %zu", forms.front().c_str(),
         forms.size());
  }
  record_counters(run_grid(launch, memory));
}

}  // namespace

cudaError_t cudaLaunchKernel(const void* func, dim3 gridDim, dim3 blockDim, void** args,
                             size_t sharedMem, cudaStream_t stream) {
  static std::atomic<uint64_t> launches = 0;
  return api_call([&] {
    Kernel& kernel = find_kernel(func);
    check_launch(kernel, {gridDim, blockDim, sharedMem, stream});
    const Entry& entry = kernel.entry();
    const Launch launch{.entry = &entry,
                        .program = &kernel.program(),
                        .grid = gridDim,
                        .block = blockDim,
                        .shared_bytes = static_cast<uint32_t>(entry.shared.bytes + sharedMem),
                        .parameters = pack_parameters(entry.parameters, args),
                        .seed = (machine().seed << 32) + launches++,
                        .elected_lane = static_cast<int>(machine().seed % kLanes),
                        .defect = machine().defect};
    scheduler().enqueue(stream, {entry.name, std::bind_front(run, launch)});
  });
}

cudaError_t cudaFuncSetAttribute(const void* func, cudaFuncAttribute attr, int value) {
  return api_call([&] {
    Kernel& kernel = find_kernel(func);
    if (attr == cudaFuncAttributeMaxDynamicSharedMemorySize) {
      kernel.set_dynamic_shared_limit(value);
    } else if (attr != cudaFuncAttributePreferredSharedMemoryCarveout) {
      fail(cudaErrorInvalidValue, "not modelled: function attribute %d", attr);
    }
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attr, const void* func) {
  return api_call([&] {
    Kernel& kernel = find_kernel(func);
    *attr = {};
    attr->sharedSizeBytes = kernel.entry().shared.bytes;
    attr->localSizeBytes = kernel.entry().local.bytes;
    attr->maxThreadsPerBlock = static_cast<int>(kernel.entry().max_threads);
    attr->ptxVersion = kernel.entry().architecture;
    attr->binaryVersion = machine().chip.architecture;
    attr->maxDynamicSharedSizeBytes = kernel.dynamic_shared_limit();
  });
}

// A module's handle is its fat binary and a kernel's is its host function, so most hooks have
// nothing to do. A kernel that uses a device variable is reported as not modelled.
// NOLINTBEGIN(bugprone-reserved-identifier): the names are nvcc's.
extern "C" {

void* __cudaRegisterFatBinary(void* fat_binary) { return fat_binary; }
void __cudaRegisterFatBinaryEnd(void*) {}
void __cudaUnregisterFatBinary(void*) {}
char __cudaInitModule(void*) { return 1; }
void __cudaRegisterVar(void*, char*, char*, const char*, int, size_t, int, int) {}

void __cudaRegisterFunction(void* fat_binary, const void* host_function, char*, const char* name,
                            int, uint3*, uint3*, dim3*, dim3*, int*) {
  register_kernel(host_function, fat_binary, name);
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  configurations.push_back({grid, block, shared, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared,
                                       cudaStream_t* stream) {
  const Configuration latest = configurations.back();
  configurations.pop_back();
  *grid = latest.grid;
  *block = latest.block;
  *shared = latest.shared_bytes;
  *stream = latest.stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(const void** kernel, const void* host_function) {
  *kernel = host_function;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier)
