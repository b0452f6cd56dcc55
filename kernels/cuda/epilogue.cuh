// From a block's partial result to Attend's: merge the prior and the sinks, round once, write.
#pragma once

#include "kernels/cuda/softmax.cuh"

namespace ringbench::cuda {

// If so, rows that see no key need not be written.
RINGBENCH_DEVICE bool result_is_prior(const Attend& attend) {
  return attend.result.out.data == attend.prior.out.data && attend.result.lse == attend.prior.lse &&
         attend.sinks == nullptr;
}

// `merged`, with the row's sink merged in too.
RINGBENCH_DEVICE Merge with_sink(const Attend& attend, const Row& row, Merge merged) {
  if (attend.sinks == nullptr) return merged;
  const Merge sunk = merge(merged.lse, attend.sinks[row.head]);
  return {sunk.lse, merged.first * sunk.first, merged.second * sunk.first};
}

// The result of a row is `first` times the block's own output plus `second` times the prior's.
RINGBENCH_DEVICE Merge merge_prior_and_sink(const Attend& attend, const Row& row, float lse) {
  Merge merged{lse, 1.0F, 0.0F};
  if (attend.prior.out.data != nullptr) {
    merged = merge(lse, attend.prior.lse[row.statistic(attend.prior.out.shape)]);
  }
  return with_sink(attend, row, merged);
}

// Writes a finished result's columns from `first_column` on. The result is aligned to pairs.
template <DType kType, int kRows, int kDim>
RINGBENCH_DEVICE void store_result(const Attend& attend, const Queries<kRows>& queries,
                                   Partial<kRows, kDim>& partial, int first_column = 0) {
  const Tensor& result = attend.result.out;
  const int column = first_column + partial.out.column(0);
  const int columns_left = static_cast<int>(result.shape.dim) - column;
#pragma unroll
  for (int i = 0; i < kRows / 8; ++i) {
    const Row& row = queries.at[i];
    if (!row.real) continue;
    if (column == 0) attend.result.lse[row.statistic(result.shape)] = partial.lse[i];
    const auto write_pairs = [&](auto* to, auto make_pair) {
#pragma unroll
      for (int j = 0; j < kDim / 4; j += 2) {
        const auto pair = make_pair(partial.out.at[i][j], partial.out.at[i][j + 1]);
        if (4 * j < columns_left) to[2 * j] = pair;
      }
    };
    if (result.dtype == DType::fp32) {
      write_pairs(reinterpret_cast<float2*>(row.in<float>(result) + column),
                  [](float x, float y) { return float2{x, y}; });
    } else {
      write_pairs(reinterpret_cast<uint32_t*>(row.in<uint16_t>(result) + column),
                  [](float x, float y) { return ptx::pack<kType>(x, y); });
    }
  }
}

// Finishes a result's columns from `first_column` on. The prior is aligned to pairs too.
template <int kRows, int kDim>
RINGBENCH_DEVICE void add_prior_and_sinks(const Attend& attend, const Queries<kRows>& queries,
                                          Partial<kRows, kDim>& partial, int first_column) {
  const int column = first_column + partial.out.column(0);
  const int columns_left = static_cast<int>(attend.result.out.shape.dim) - column;
#pragma unroll
  for (int i = 0; i < kRows / 8; ++i) {
    const Row& row = queries.at[i];
    if (!row.real) continue;
    const Merge merged = merge_prior_and_sink(attend, row, partial.lse[i]);
    partial.lse[i] = merged.lse;
    float* own = partial.out.at[i];
#pragma unroll
    for (int j = 0; j < kDim / 4; ++j) own[j] *= merged.first;
    if (merged.second == 0.0F) continue;
    const float* prior = row.in<float>(attend.prior.out) + column;
#pragma unroll
    for (int j = 0; j < kDim / 4; j += 2) {
      const float2 pair =
          4 * j < columns_left ? *reinterpret_cast<const float2*>(prior + 4 * j) : float2{};
      own[j] = fmaf(merged.second, pair.x, own[j]);
      own[j + 1] = fmaf(merged.second, pair.y, own[j + 1]);
    }
  }
}

// All reads come before any write: the result may be the prior, and loads can then overlap.
template <DType kType, int kRows, int kDim>
RINGBENCH_DEVICE void write_result(const Attend& attend, const Queries<kRows>& queries,
                                   Partial<kRows, kDim>& partial, int first_column = 0) {
  add_prior_and_sinks(attend, queries, partial, first_column);
  __syncwarp();
  store_result<kType>(attend, queries, partial, first_column);
}

}  // namespace ringbench::cuda
