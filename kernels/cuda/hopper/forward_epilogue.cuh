// How a task of the forward pass on sm_90a ends: its parts are joined, and the prior is merged.
#pragma once

#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/hopper/pipeline.cuh"

namespace ringbench::cuda {

// A warp's 16 rows of the prior. A ring's step is so short that waiting for them after the last
// product would show, so they are asked for when the task starts and loaded during that product.
template <int kDim>
class EarlyPrior {
 public:
  // The four lanes of a row take a cache line each.
  RINGBENCH_DEVICE static void prefetch(const Attend& attend, const Queries<16>& queries) {
    const Tensor& out = attend.prior.out;
    if (out.data == nullptr) return;
    const int column = min(lane_index() % 4 * 32, static_cast<int>(out.shape.dim) - 1);
#pragma unroll
    for (const Row& row : queries.at) {
      ptx::prefetch_line(row.in<float>(out) + column);
      ptx::prefetch_line(attend.prior.lse + row.statistic(out.shape));
    }
  }

  // No load waits for another: the rows are read whatever their LSE is.
  RINGBENCH_DEVICE void load(const Attend& attend, const Queries<16>& queries) {
    const Tensor& out = attend.prior.out;
    const int columns_left = static_cast<int>(out.shape.dim) - out_.column(0);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const Row& row = queries.at[i];
      const bool present = out.data != nullptr && row.real;
      lse_[i] = present ? attend.prior.lse[row.statistic(out.shape)] : kEmptyLse;
      const auto* pairs = reinterpret_cast<const float2*>(row.in<float>(out) + out_.column(0));
#pragma unroll
      for (int j = 0; j < kDim / 4; j += 2) {
        const float2 pair = present && 4 * j < columns_left ? pairs[2 * j] : float2{};
        out_.at[i][j] = pair.x;
        out_.at[i][j + 1] = pair.y;
      }
    }
  }

  // Merges the sinks too. Afterwards the result may be stored over the prior.
  RINGBENCH_DEVICE void merge_into(const Attend& attend, const Queries<16>& queries,
                                   Partial<16, kDim>& partial) const {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const Merge merged = with_sink(attend, queries.at[i], merge(partial.lse[i], lse_[i]));
      partial.lse[i] = merged.lse;
      float* own = partial.out.at[i];
#pragma unroll
      for (int j = 0; j < kDim / 4; ++j) own[j] *= merged.first;
      if (merged.second == 0.0F) continue;  // an empty row of the prior may hold anything
#pragma unroll
      for (int j = 0; j < kDim / 4; ++j) own[j] = fmaf(merged.second, out_.at[i][j], own[j]);
    }
    __syncwarp();
  }

 private:
  Fragment<16, kDim> out_;
  float lse_[2] = {};
};

// Counts this warp's rows of a part as finished, and returns how many parts had been before. The
// fences show each part's stores to whichever finishes last, so that no block waits for another.
RINGBENCH_DEVICE int count_as_finished(uint32_t* finished) {
  __threadfence();
  __syncwarp();
  const int before = uniform(lane_index() == 0 ? static_cast<int>(atomicAdd(finished, 1)) : 0);
  __threadfence();
  __syncwarp();
  return before;
}

// Returns whether `partial` now covers all of the task's keys. It does in the last part to finish,
// which merges the parts in their own order, so the result is the same on every run.
template <int kDim>
RINGBENCH_DEVICE bool join_parts(const HopperForwardArguments& arguments, const Part& part,
                                 Partial<16, kDim>& partial) {
  if (part.count == 1) return true;
  constexpr int kVectors = PartResults::vectors_of_a_warp(kDim);
  constexpr int kLse = kVectors - 32;
  const int warp = warp_index() - (kBlockWarps - kConsumerWarps);
  const auto vectors_of = [&](int index) {
    const int slot = part.cut * static_cast<int>(arguments.tasks.list.parts) + index;
    return arguments.parts.vectors + (slot * kConsumerWarps + warp) * kVectors + lane_index();
  };
  auto& [upper, lower] = partial.out.at;

  float4* own = vectors_of(part.index);
  own[kLse] = {partial.lse[0], partial.lse[1], 0.0F, 0.0F};
#pragma unroll
  for (int j = 0; j < kDim / 4; j += 2)
    own[16 * j] = {upper[j], upper[j + 1], lower[j], lower[j + 1]};
  uint32_t* finished = arguments.parts.finished + part.cut * kConsumerWarps + warp;
  if (count_as_finished(finished) < part.count - 1) return false;

  partial = {{}, {kEmptyLse, kEmptyLse}};
#pragma unroll 1
  for (int index = 0; index < part.count; ++index) {
    const float4* theirs = vectors_of(index);
    const float4 lse = __ldcg(theirs + kLse);
    const Merge above = merge(partial.lse[0], lse.x);
    const Merge below = merge(partial.lse[1], lse.y);
    partial.lse[0] = above.lse;
    partial.lse[1] = below.lse;
#pragma unroll
    for (int j = 0; j < kDim / 4; j += 2) {
      const float4 out = __ldcg(theirs + 16 * j);
      upper[j] = fmaf(above.second, out.x, above.first * upper[j]);
      upper[j + 1] = fmaf(above.second, out.y, above.first * upper[j + 1]);
      lower[j] = fmaf(below.second, out.z, below.first * lower[j]);
      lower[j + 1] = fmaf(below.second, out.w, below.first * lower[j + 1]);
    }
  }
  return true;
}

}  // namespace ringbench::cuda
