// Describes the tensors to TMA, and launches the kernels for sm_90a.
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

CUtensorMapDataType data_type_of(DType dtype) {
  switch (dtype) {
    case DType::bf16:
      return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
    case DType::fp16:
      return CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
    case DType::fp8:
      return CU_TENSOR_MAP_DATA_TYPE_UINT8;
    case DType::fp32:
      break;
  }
  return CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
}

// A box's rows are 128 bytes long, the span of the swizzle.
void describe(Queue& queue, const Tensor& tensor, int box_rows, CUtensorMap& map) {
  if (!queue.active()) return;
  static const Encoder kEncode = find_encoder();
  if (kEncode == nullptr) return queue.fail(cudaErrorSymbolNotFound);
  const auto as_unsigned = [](auto... values) {
    return std::array{static_cast<cuuint64_t>(values)...};
  };
  const auto [batch, rows, heads, dim] = tensor.shape;
  const auto sizes = as_unsigned(dim, rows, heads, batch);
  const int64_t bytes = size_of(tensor.dtype);
  const Strides& strides = tensor.strides;
  const auto stride_bytes =
      as_unsigned(bytes * strides.row, bytes * strides.head, bytes * strides.batch);
  const int box_columns = tensor.dtype == DType::fp32 ? kGradientBoxColumns : kBoxColumns;
  const std::array<cuuint32_t, 4> box{static_cast<cuuint32_t>(box_columns),
                                      static_cast<cuuint32_t>(box_rows), 1, 1};
  constexpr std::array<cuuint32_t, 4> kSteps{1, 1, 1, 1};
  const CUresult result =
      kEncode(&map, data_type_of(tensor.dtype), sizes.size(), tensor.data, sizes.data(),
              stride_bytes.data(), box.data(), kSteps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
              CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
              CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (result != CUDA_SUCCESS) queue.fail(cudaErrorInvalidValue);
}

// A block holds a whole multiprocessor to the end, so transfers get only those without one. Should
// they have taken more first, the blocks that start late find fewer tasks left.
int64_t block_count(const Context& context) {
  return std::max(context.multiprocessors - context.spare_multiprocessors, 1);
}

// `tiles` is the length of a task that sees the whole of the other block. The queue's counter is
// followed by `more_counters` others, which one call sets to zero along with it.
TaskQueue make_task_queue(Queue& queue, const Schedule& schedule, int64_t tiles,
                          int64_t more_counters = 0) {
  if (schedule.blocks() > INT32_MAX) queue.fail(cudaErrorInvalidConfiguration);
  auto* counters = queue.reserve<uint32_t>(1 + more_counters);
  queue.zero(counters, (1 + more_counters) * sizeof(uint32_t));
  return {.list = cut_last_wave(schedule, tiles, block_count(queue.context())),
          .entries_taken = counters,
          .progress = queue.context().progress};
}

// A transfer often ends long before the kernel does. Late blocks then use its multiprocessors.
template <class Arguments>
void launch(Queue& queue, const Variant<Arguments>& variant, DType dtype,
            const Arguments& arguments) {
  const Context& context = queue.context();
  const int64_t entries = arguments.tasks.list.entries();
  const int64_t blocks = std::min(block_count(context), entries);
  const int64_t late_blocks = std::min<int64_t>(context.multiprocessors, entries) - blocks;
  queue.launch_in_two(variant.kernels.of(dtype), blocks, late_blocks, arguments);
}

bool is_narrow(const Block& block) {
  return std::max(block.q.shape.dim, block.v.shape.dim) <= kHopperForward64.tiling.dim;
}

// Returns the gradient itself if TMA can add to it, which needs an alignment of 4 elements.
// Otherwise it returns zeros in scratch memory.
Tensor addable_by_tma(Queue& queue, const Tensor& gradient) {
  constexpr int64_t kAlignment = 16 / sizeof(float);
  if (is_aligned(gradient, kAlignment)) return gradient;
  queue.forgo_late_blocks();  // add_back follows
  Tensor zeros = queue.reserve(DType::fp32, gradient.shape, kAlignment);
  zeros.shape.dim = zeros.strides.head;
  queue.zero(zeros.data, zeros.shape.elements() * sizeof(float));
  return zeros;
}

// Finishes a gradient for which addable_by_tma gave `sums`.
void add_back(Queue& queue, const Tensor& gradient, Tensor sums) {
  if (sums.data == gradient.data) return;
  sums.shape = gradient.shape;
  enqueue(queue, Copy{.target = gradient, .source = gradient, .addend = sums});
}

}  // namespace

void enqueue_hopper(Queue& queue, const Attend& attend, const Schedule& schedule) {
  const Block& block = attend.block;
  const auto& variant = is_narrow(block) ? kHopperForward64 : kHopperForward128;
  const int64_t tiles = ceil_div(block.k.shape.rows, variant.tiling.keys);
  // Scratch memory is sized before the multiprocessors to spare are known, so it suits any number.
  const int64_t parts = most_parts(schedule, tiles, std::max(queue.context().multiprocessors, 1));
  HopperForwardArguments arguments{
      .attend = attend, .tasks = make_task_queue(queue, schedule, tiles, parts * kConsumerWarps)};
  arguments.parts = {
      .vectors = queue.reserve<float4>(parts * kConsumerWarps *
                                       PartResults::vectors_of_a_warp(variant.tiling.dim)),
      .finished = arguments.tasks.entries_taken + 1};
  describe(queue, block.q, variant.tiling.queries, arguments.q);
  describe(queue, block.k, variant.tiling.keys, arguments.k);
  describe(queue, block.v, variant.tiling.keys, arguments.v);
  launch(queue, variant, block.q.dtype, arguments);
}

void enqueue_hopper(Queue& queue, const BackwardArguments& prepared) {
  const AttendBackward& backward = prepared.backward;
  const Block& block = backward.block;
  const auto& variant = is_narrow(block) ? kHopperBackward64 : kHopperBackward128;
  const int64_t tiles = ceil_div(block.q.shape.rows, variant.tiling.queries);
  HopperBackwardArguments arguments{.backward = backward,
                                    .tasks = make_task_queue(queue, prepared.schedule, tiles),
                                    .magnitudes = prepared.magnitudes};
  const Tensor dq = addable_by_tma(queue, backward.dq);
  const Tensor dk = addable_by_tma(queue, backward.dk);
  const Tensor dv = addable_by_tma(queue, backward.dv);
  describe(queue, block.q, variant.tiling.queries, arguments.q);
  describe(queue, block.k, variant.tiling.keys, arguments.k);
  describe(queue, block.v, variant.tiling.keys, arguments.v);
  describe(queue, backward.dout, variant.tiling.queries, arguments.dout);
  describe(queue, dq, kGradientBoxRows, arguments.dq);
  describe(queue, dk, kGradientBoxRows, arguments.dk);
  describe(queue, dv, kGradientBoxRows, arguments.dv);
  launch(queue, variant, block.q.dtype, arguments);
  add_back(queue, backward.dq, dq);
  add_back(queue, backward.dk, dk);
  add_back(queue, backward.dv, dv);
}

}  // namespace ringbench::cuda
