// Attention for a few queries, which is bound by memory. A block takes one split of one KV head's
// keys, and its rows are all the (query, head) pairs of that head's group, so K and V are read
// once. Warps that no rows are left for take slices of the keys instead.
#pragma once

#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/group_rows.cuh"
#include "kernels/cuda/stages.cuh"

namespace ringbench::cuda {

template <class T>
struct Decode : T {
  static constexpr bool kCompact = false;
  static constexpr int kSlice = 16;  // the rows, and the keys, that a warp takes at a time
  static_assert(T::kQueries == kSlice * T::kWarps && T::kKeys == kSlice * T::kWarps);

  using Q = SharedTile<T::kQueries, T::kDim, 0>;
  using K = SharedTile<T::kKeys, T::kDim, Q::kEnd>;
  using V = SharedTile<T::kKeys, T::kDim, K::kEnd>;
  using Pipeline = Stages<Q::kEnd, V::kEnd - Q::kEnd, T::kThreads>;
  static constexpr int kSharedBytes = Pipeline::kEnd;
  static_assert(T::kThreads * sizeof(Partial<kSlice, T::kDim>) <= kSharedBytes);
};

// For a cache that is fp8, or latent, or both. A latent one's tile of K serves as V too.
template <class T>
struct CompactDecode : Decode<T> {
  static constexpr bool kCompact = true;
};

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
  const bool is_fp8 = C::kCompact && block.k.dtype == DType::fp8;
  const bool is_latent = C::kCompact && block.is_latent();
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
  const Scales scales(block, group.kv_head, is_fp8);
  const Scorer<C::kSlice, C::kSlice, true> scorer(block, queries, scales.scores);
  OnlineSoftmax<C::kSlice, C::kDim> softmax;

  PagedReader<typename C::K, C::kThreads> k_reader(block.k, span, block.pages);
  PagedReader<typename C::V, C::kThreads> v_reader(block.v, span, block.pages);
  typename C::Pipeline stages(is_fp8);
  int key = span.rows.first;
  const auto fetch = [&](int shift, int ahead) {
    if (key + ahead * C::kKeys >= span.rows.last) return;
    stages.fetch_next(k_reader, shift);
    if (!is_latent) stages.fetch_next(v_reader, shift);
  };
  const auto widen = [&](int shift) {
    C::Pipeline::template widen<kType, typename C::K>(shift);
    if (!is_latent) C::Pipeline::template widen<kType, typename C::V>(shift);
  };
  if (span.rows.first < span.rows.last) gather<C::kThreads>(q, block.q, group);
  stages.start(fetch);

  for (; key < span.rows.last; key += C::kKeys) {
    const typename C::K k{stages.acquire(fetch, widen)};
    const typename C::V v{is_latent ? k.shift + C::K::kBegin - C::V::kBegin : k.shift};
#pragma unroll 1
    for (int slice = warp_index() / row_warps * C::kSlice;
         slice < min(C::kKeys, span.rows.last - key); slice += C::kKeys / row_warps) {
      const Interval keys{key + slice, span.rows.last};
      Fragment<C::kSlice, C::kSlice> scores;
      multiply_add<kType, C::kDim>(scores, rows_of(q, warp_row), rows_of(k, slice));
      scorer.modify(scores, keys);
      mask.apply(scores, keys.first);
      softmax.exponentiate(scores, scorer.to_log2());
      scorer.drop(scores, scorer.dropped(keys));
      softmax.template accumulate<kType>(scores, columns_of(v, 0, slice));
    }
    stages.release(fetch);
  }

  auto partial = softmax.finish(scorer.gain() * scales.output);
  merge_warps<C>(partial, row_warps);
  if (warp_index() >= row_warps) return;
  for (Row& query : queries.at) query.batch += task.split * block.q.shape.batch;
  write_result<kType>(arguments.attend, queries, partial);
}

template <class T, class C = Decode<T>>
Variant<DecodeArguments> decode_variant() {
  return variant_of<C>(decode_kernel<DType::bf16, C>, decode_kernel<DType::fp16, C>);
}

template <class T>
Variant<DecodeArguments> compact_decode_variant() {
  return decode_variant<T, CompactDecode<T>>();
}

}  // namespace ringbench::cuda
