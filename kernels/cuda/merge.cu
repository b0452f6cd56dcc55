// Merges the partial results of a row's splits with each other, the prior and the sink.
#include "kernels/cuda/enqueue.hpp"
#include "kernels/cuda/epilogue.cuh"

namespace ringbench::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / 32;

// Short rows do not pay for the registers and the shared memory of the longest.
constexpr int kShortDim = 256;

struct MergeArguments {
  Attend attend;
  State partials;
  int splits;
  int row_warps;  // the warps that share a row: a power of two
};

// Lanes go along a row and warps along its splits, so even one row has many loads in flight. Unless
// it is told that two blocks are enough, the assembler spills long rows to make room for more.
template <int kDim>
__global__ void __launch_bounds__(kThreads, kDim > kShortDim ? 2 : 0)
    merge_kernel(const MergeArguments arguments) {
  __shared__ float sums[kWarps][kDim];
  const Attend& attend = arguments.attend;
  const State& partials = arguments.partials;
  const int splits = arguments.splits;
  const int row_warps = arguments.row_warps;
  const Tensor& result = attend.result.out;
  const int dim = result.shape.dim;
  const int member = warp_index() % row_warps;
  const Row row =
      row_at(int64_t{blockIdx.x} * (kWarps / row_warps) + warp_index() / row_warps, result.shape);
  const auto row_in = [&](int split) {
    return Row{static_cast<int>(split * result.shape.batch) + row.batch, row.row, row.head};
  };
  const auto lse_of = [&](int split) {
    return partials.lse[row_in(split).statistic(result.shape)];
  };

  float max_lse = kEmptyLse;
  for (int s = lane_index(); s < splits; s += 32) max_lse = fmaxf(max_lse, lse_of(s));
  max_lse = max_over(32, max_lse);
  float total = 0.0F;
  for (int s = lane_index(); s < splits; s += 32) total += relative_weight(lse_of(s), max_lse);
  total = sum_over(32, total);
  const Merge merged = merge_prior_and_sink(attend, row, total_lse(max_lse, total));

  float sum[kDim / 32] = {};
#pragma unroll 4
  for (int s = member; s < splits; s += row_warps) {
    const float weight = relative_weight(lse_of(s), max_lse);
    const float* out = row_in(s).template in<float>(partials.out) + lane_index();
#pragma unroll
    for (int d = 0; d < kDim; d += 32) {
      sum[d / 32] += weight * (d + lane_index() < dim ? out[d] : 0.0F);
    }
  }
#pragma unroll
  for (int d = 0; d < kDim; d += 32) sums[warp_index()][d + lane_index()] = sum[d / 32];
  __syncthreads();  // the prior's LSE has been read too, so the result's may replace it

  if (!row.real) return;
  if (member == 0 && lane_index() == 0) attend.result.lse[row.statistic(result.shape)] = merged.lse;
  for (int d = 32 * member + lane_index(); d < dim; d += 32 * row_warps) {
    float value = 0.0F;
    for (int other = 0; other < row_warps; ++other) value += sums[warp_index() - member + other][d];
    value *= normalizer(total) * merged.first;
    if (merged.second != 0.0F) value += merged.second * row.in<float>(attend.prior.out)[d];
    without_fp8(result.dtype, [&](DType dtype) { store_element(row.in(result), dtype, d, value); });
  }
}

const Kernel<MergeArguments> kMerge(merge_kernel<kShortDim>, kThreads);
const Kernel<MergeArguments> kLongMerge(merge_kernel<kMaxValueDim>, kThreads);

}  // namespace

void enqueue_merge(Queue& queue, const Attend& attend, const State& partials) {
  const Shape& shape = attend.result.out.shape;
  const int splits = partials.out.shape.batch / shape.batch;
  int row_warps = 1;
  while (row_warps < kWarps && 4 * row_warps < splits) row_warps *= 2;
  queue.launch(shape.dim <= kShortDim ? kMerge : kLongMerge,
               ceil_div(shape.batch * shape.rows * shape.heads, kWarps / row_warps),
               {attend, partials, splits, row_warps});
}

}  // namespace ringbench::cuda
