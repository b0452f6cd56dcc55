#include "tests/unit/cuda_kernels/gpu.hpp"

#include <stdexcept>

namespace ringbench::cuda {
namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

class DeviceMemory {
 public:
  void* allocate(int64_t bytes) {
    void* memory = nullptr;
    check(cudaMalloc(&memory, bytes));
    owned_.emplace_back(memory, cudaFree);
    return memory;
  }

 private:
  std::vector<std::unique_ptr<void, cudaError_t (*)(void*)>> owned_;
};

void run_on_twins(const Launch& launch, const std::vector<test::Buffer>& buffers, Context context) {
  DeviceMemory memory;
  std::vector<void*> twins;
  for (const test::Buffer& buffer : buffers) {
    twins.push_back(memory.allocate(buffer.bytes));
    check(cudaMemcpy(twins.back(), buffer.data.get(), buffer.bytes, cudaMemcpyHostToDevice));
  }
  const Launch relocated = test::relocate(launch, buffers, twins);
  if (const int64_t bytes = scratch_bytes(relocated, context); bytes > 0) {
    context.scratch = memory.allocate(bytes);
    check(cudaMemset(context.scratch, 0xff, bytes));
  }
  check(run(relocated, context));
  check(cudaDeviceSynchronize());
  for (size_t i = 0; i < buffers.size(); ++i) {
    check(cudaMemcpy(buffers[i].data.get(), twins[i], buffers[i].bytes, cudaMemcpyDeviceToHost));
  }
}

}  // namespace

const Context& device_context() {
  static const Context kContext = [] {
    Context context;
    check(cudaDeviceGetAttribute(&context.multiprocessors, cudaDevAttrMultiProcessorCount, 0));
    check(
        cudaDeviceGetAttribute(&context.shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0));
    check(load_kernels(context));
    return context;
  }();
  return kContext;
}

std::optional<Context> wgmma_context() {
  int major = 0;
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
  if (major != 9) return std::nullopt;
  Context context = device_context();
  context.wgmma = WgmmaUse::always;
  check(load_kernels(context));
  return context;
}

test::Runner runner(const Context& context) {
  return [context](const Launch& launch, const std::vector<test::Buffer>& buffers) {
    run_on_twins(launch, buffers, context);
  };
}

}  // namespace ringbench::cuda
