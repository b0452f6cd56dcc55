// Describes the tensors to TMA, and launches the forward kernel for sm_90a.
#include "kernels/cuda/enqueue.hpp"

#include <algorithm>
#include <array>

#include "kernels/cuda/hopper/arguments.hpp"

namespace ringbench::cuda {
namespace {

using Encoder = decltype(&cuTensorMapEncodeTiled);

// Linking the driver's library would keep the program from starting on a machine without it.
Encoder find_encoder() {
  const char* name = "cuTensorMapEncodeTiled";
  void* function = nullptr;
  cudaDriverEntryPointQueryResult found{};
#if CUDART_VERSION >= 13000
  const cudaError_t status =
      cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault, &found);
#else
  const cudaError_t status = cudaGetDriverEntryPoint(name, &function, cudaEnableDefault, &found);
#endif
  if (status != cudaSuccess || found != cudaDriverEntryPointSuccess) return nullptr;
  return reinterpret_cast<Encoder>(function);
}

void describe(Queue& queue, const Tensor& tensor, CUtensorMap& map) {
  if (!queue.active()) return;
  static const Encoder kEncode = find_encoder();
  if (kEncode == nullptr) return queue.fail(cudaErrorSymbolNotFound);
  const auto as_unsigned = [](auto... values) {
    return std::array{static_cast<cuuint64_t>(values)...};
  };
  const auto [batch, rows, heads, dim] = tensor.shape;
  const auto sizes = as_unsigned(dim, rows, heads, batch);
  const auto stride_bytes =
      as_unsigned(2 * tensor.strides.row, 2 * tensor.strides.head, 2 * tensor.strides.batch);
  constexpr std::array<cuuint32_t, 4> kBox{kBoxColumns, kBoxRows, 1, 1};
  constexpr std::array<cuuint32_t, 4> kSteps{1, 1, 1, 1};
  const CUresult result =
      kEncode(&map,
              tensor.dtype == DType::bf16 ? CU_TENSOR_MAP_DATA_TYPE_BFLOAT16
                                          : CU_TENSOR_MAP_DATA_TYPE_FLOAT16,
              sizes.size(), tensor.data, sizes.data(), stride_bytes.data(), kBox.data(),
              kSteps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
              CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (result != CUDA_SUCCESS) queue.fail(cudaErrorInvalidValue);
}

}  // namespace

// A block holds a whole multiprocessor to the end, so transfers get only those without one. Should
// they have taken more first, the blocks that start late find fewer tasks left.
void enqueue_hopper(Queue& queue, const ForwardArguments& forward) {
  const Block& block = forward.attend.block;
  const Context& context = queue.context();
  const int64_t tasks = forward.schedule.blocks();
  if (tasks > INT32_MAX) return queue.fail(cudaErrorInvalidConfiguration);
  HopperArguments arguments{.forward = forward, .tasks_taken = queue.reserve<uint32_t>(1)};
  describe(queue, block.q, arguments.q);
  describe(queue, block.k, arguments.k);
  describe(queue, block.v, arguments.v);
  queue.zero(arguments.tasks_taken, sizeof(uint32_t));
  const bool narrow = std::max(block.q.shape.dim, block.v.shape.dim) <= kHopperForward64.tiling.dim;
  const int64_t blocks = std::max(context.multiprocessors - context.spare_multiprocessors, 1);
  queue.launch((narrow ? kHopperForward64 : kHopperForward128).kernels.of(block.q.dtype),
               std::min(blocks, tasks), arguments);
}

}  // namespace ringbench::cuda
