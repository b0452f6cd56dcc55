// What stands in for this folder in a build without CUDA.
#include "tool/device/device.hpp"
#include "tool/device/gpus.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {

bool built_with_cuda() { return false; }

bool takes_forward_block(const PreferredKernel& /*preferred*/, const Block& /*block*/,
                         const Gpu& /*gpu*/) {
  return false;
}

bool takes_backward_block(const PreferredKernel& /*preferred*/, const Block& /*block*/) {
  return false;
}

GpuInventory list_gpus() {
  return {.problem = "this ringbench was built without CUDA, as " RINGBENCH_WHY_NO_CUDA
                     "; for GPUs, " RINGBENCH_HOW_TO_GET_CUDA};
}

std::unique_ptr<Device> make_cuda_device(int /*index*/, cuda::WgmmaUse /*wgmma*/,
                                         const Watch& /*watch*/) {
  fail("{}", list_gpus().problem);
}

}  // namespace ringbench
