#include "tool/device/cuda/handles.hpp"
#include "tool/device/cuda/nvml.hpp"
#include "tool/device/cuda/spare.hpp"
#include "tool/device/gpus.hpp"

namespace ringbench {
namespace {

std::string version_text(int version) { return text("{}.{}", version / 1000, version % 1000 / 10); }

std::string why_none(cudaError_t result, int driver) {
  // Without a driver the runtime says that the driver is too old, which misleads.
  if (driver == 0) {
    return "no NVIDIA driver is loaded (in a container, start it with --gpus all)";
  }
  if (result == cudaErrorInsufficientDriver) {
    return text(
        "the NVIDIA driver supports CUDA {}, but this ringbench was built with CUDA {}; "
        "update the driver or rebuild with an older toolkit",
        version_text(driver), version_text(CUDART_VERSION));
  }
  if (result != cudaSuccess && result != cudaErrorNoDevice) {
    return text("CUDA cannot start: {} ({})", cudaGetErrorString(result), cudaGetErrorName(result));
  }
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible == nullptr) return "the NVIDIA driver finds no GPU";
  return text("CUDA_VISIBLE_DEVICES={} leaves no GPU visible", quote(visible));
}

}  // namespace

std::string cuda::uuid_text(const cudaUUID_t& uuid) {
  std::string spelt = "GPU";
  for (int i = 0; i < 16; ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) spelt += '-';
    spelt += text("{:02x}", static_cast<unsigned char>(uuid.bytes[i]));
  }
  return spelt;
}

bool built_with_cuda() { return true; }

GpuInventory list_gpus() {
  GpuInventory inventory{.versions = {{"cuda_runtime", version_text(CUDART_VERSION)}}};
  int driver = 0;
  cuda::check(cudaDriverGetVersion(&driver), "asking for the driver's version");
  if (driver > 0) inventory.versions["cuda_driver"] = version_text(driver);
  int count = 0;
  if (const cudaError_t result = cudaGetDeviceCount(&count); result != cudaSuccess || count == 0) {
    inventory.problem = why_none(result, driver);
    return inventory;
  }
  for (int index = 0; index < count; ++index) {
    cudaDeviceProp p{};
    cuda::check(cudaGetDeviceProperties(&p, index), "asking for a GPU's properties");
    Gpu gpu{.index = index,
            .name = p.name,
            .uuid = cuda::uuid_text(p.uuid),
            .capability = 10 * p.major + p.minor,
            .multiprocessors = p.multiProcessorCount,
            .memory_bytes = static_cast<int64_t>(p.totalGlobalMem)};
    if (gpu.capability >= kGeneralGpuKernel.oldest_chip) {
      gpu.free_memory_bytes =
          cuda::NvmlGpu(gpu.uuid).free_memory_bytes().value_or(gpu.memory_bytes);
      cuda::chosen_spare(gpu.multiprocessors);  // a bad value is refused before anything starts
      inventory.usable.push_back(gpu);
      continue;
    }
    inventory.unusable.push_back(text("GPU {} ({}) is sm_{}, and ringbench needs {}", index,
                                      gpu.name, gpu.capability, kGeneralGpuKernel.chips));
  }
  if (inventory.usable.empty()) inventory.problem = inventory.unusable.front();
  return inventory;
}

}  // namespace ringbench
