// Attention for a few queries, which is bound by memory. A block takes one split of one KV head's
// keys, and its rows are all the (query, head) pairs of that head's group, so K and V are read
// once. Warps that no rows are left for take slices of the keys instead. Both stages of the
// pipeline are in flight except while one is being read.
#pragma once

#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/fetch.cuh"
#include "kernels/cuda/variants.hpp"

namespace ringbench::cuda {

template <class T>
struct Decode : T {
  static constexpr int kStages = 2;
  static constexpr int kSlice = 16;  // the rows, and the keys, that a warp takes at a time
  static_assert(T::kQueries == kSlice * T::kWarps && T::kKeys == kSlice * T::kWarps);

  using Q = SharedTile<T::kQueries, T::kDim, 0>;
  using K = SharedTile<T::kKeys, T::kDim, Q::kEnd>;
  using V = SharedTile<T::kKeys, T::kDim, K::kEnd>;
  static constexpr int kStageBytes = V::kEnd - Q::kEnd;
  static constexpr int kSharedBytes = Q::kEnd + kStages * kStageBytes;
  static_assert(T::kThreads * sizeof(Partial<kSlice, T::kDim>) <= kSharedBytes);
};

// A tile of the rows that share a KV head, query by query.
struct GroupRows {
  int batch;
  int kv_head;
  int first_head;
  int heads;
  Interval rows;  // empty if the group ends before the tile

  RINGBENCH_DEVICE GroupRows(const Block& block, int batch_row, int local_kv_head, Interval tile)
      : batch(batch_row), kv_head(local_kv_head) {
    const int start = (block.heads.first_kv + kv_head) * block.heads.group - block.heads.first;
    first_head = max(start, 0);
    heads = min(start + block.heads.group, static_cast<int>(block.q.shape.heads)) - first_head;
    rows = {tile.first, min(tile.last, heads * static_cast<int>(block.q.shape.rows))};
  }

  RINGBENCH_DEVICE int count() const { return rows.last - rows.first; }

  RINGBENCH_DEVICE Row operator()(int r) const {
    const uint32_t row = min(rows.first + r, rows.last - 1);
    return {batch, static_cast<int>(row / heads), first_head + static_cast<int>(row % heads),
            r < count()};
  }
};

// Splits divide the keys that are seen, not those that there is room for, in whole tiles.
template <int kKeys>
RINGBENCH_DEVICE Interval split_of(const Block& block, const GroupRows& group, int split,
                                   uint32_t splits) {
  const Reach reach(block.intervals[group(0).token(block.q.shape)],
                    block.intervals[group(group.count() - 1).token(block.q.shape)]);
  const uint32_t count = reach.any.last - reach.any.first;
  const uint32_t share = ((count + kKeys - 1) / kKeys + splits - 1) / splits * kKeys;
  return {reach.any.first + static_cast<int>(min(share * split, count)),
          reach.any.first + static_cast<int>(min(share * (split + 1), count))};
}

// Leaves in each of the first `row_warps` warps the merger of all that share its rows.
template <class C>
RINGBENCH_DEVICE void merge_warps(Partial<C::kSlice, C::kDim>& partial, int row_warps) {
  constexpr int kOwnColumns = decltype(partial.out)::kOwnColumns;
  const auto slot = [](int warp, int i, int j) -> float& {
    auto* slots = reinterpret_cast<float*>(shared_memory());
    return slots[(i * (kOwnColumns + 1) + j) * C::kThreads + warp * 32 + lane_index()];
  };
  if (warp_index() >= row_warps) {
    partial.out.each([&](float value, int i, int j) { slot(warp_index(), i, j) = value; });
    slot(warp_index(), 0, kOwnColumns) = partial.lse[0];
    slot(warp_index(), 1, kOwnColumns) = partial.lse[1];
  }
  __syncthreads();
  if (warp_index() >= row_warps) return;
#pragma unroll 1
  for (int other = warp_index() + row_warps; other < C::kWarps; other += row_warps) {
    const Merge merged[] = {merge(partial.lse[0], slot(other, 0, kOwnColumns)),
                            merge(partial.lse[1], slot(other, 1, kOwnColumns))};
    partial.out.each([&](float& value, int i, int j) {
      value = merged[i].first * value + merged[i].second * slot(other, i, j);
    });
    partial.lse[0] = merged[0].lse;
    partial.lse[1] = merged[1].lse;
  }
}

template <DType kType, class C>
__global__ void __launch_bounds__(C::kThreads) decode_kernel(const DecodeArguments arguments) {
  const Block& block = arguments.attend.block;
  const typename C::Q q{};
  report_progress(arguments.progress);

  const DecodeArguments::Task task = arguments.task(blockIdx.x);
  const GroupRows group(block, task.batch, task.kv_head,
                        {task.row_tile * C::kQueries, (task.row_tile + 1) * C::kQueries});
  if (group.count() <= 0) return;
  const Span span{group.batch, group.kv_head,
                  split_of<C::kKeys>(block, group, task.split, arguments.splits)};

  const int row_warps = group.count() <= 16 ? 1 : group.count() <= 32 ? 2 : 4;
  const int warp_row = warp_index() % row_warps * C::kSlice;
  Queries<C::kSlice> queries([&](int r) { return group(warp_row + r); });
  const Mask mask(block, queries);
  const Scorer<C::kSlice, C::kSlice, true> scorer(block, queries);
  OnlineSoftmax<C::kSlice, C::kDim> softmax;

  PagedReader<typename C::K, C::kThreads> k_reader(block.k, span, block.pages);
  PagedReader<typename C::V, C::kThreads> v_reader(block.v, span, block.pages);
  const auto fetch_stage = [&](int shift, int first_key) {
    if (first_key < span.rows.last) {
      k_reader.fetch_next({shift});
      v_reader.fetch_next({shift});
    }
    ptx::commit_copies();
  };
  if (span.rows.first < span.rows.last) gather<C::kThreads>(q, block.q, group);
#pragma unroll 1
  for (int stage = 0; stage < C::kStages; ++stage) {
    fetch_stage(stage * C::kStageBytes, span.rows.first + stage * C::kKeys);
  }

  int shift = 0;
  for (int key = span.rows.first; key < span.rows.last; key += C::kKeys) {
    await_fetches<C::kStages - 1>();
#pragma unroll 1
    for (int slice = warp_index() / row_warps * C::kSlice;
         slice < min(C::kKeys, span.rows.last - key); slice += C::kKeys / row_warps) {
      const Interval keys{key + slice, span.rows.last};
      Fragment<C::kSlice, C::kSlice> scores;
      multiply_add<kType, C::kDim>(scores, rows_of(q, warp_row),
                                   rows_of(typename C::K{shift}, slice));
      scorer.modify(scores, keys);
      mask.apply(scores, keys.first);
      softmax.exponentiate(scores, scorer.to_log2());
      scorer.drop(scores, scorer.dropped(keys));
      softmax.template accumulate<kType>(scores, columns_of(typename C::V{shift}, 0, slice));
    }
    __syncthreads();
    fetch_stage(shift, key + C::kStages * C::kKeys);
    shift = (shift + C::kStageBytes) % (C::kStages * C::kStageBytes);
  }

  auto partial = softmax.finish(scorer.gain());
  merge_warps<C>(partial, row_warps);
  if (warp_index() >= row_warps) return;
  for (Row& query : queries.at) query.batch += task.split * block.q.shape.batch;
  write_result<kType>(arguments.attend, queries, partial);
}

template <class T, class C = Decode<T>>
Variant<DecodeArguments> decode_variant() {
  return variant_of<C>(decode_kernel<DType::bf16, C>, decode_kernel<DType::fp16, C>);
}

}  // namespace ringbench::cuda
