// The forward pass. A block takes a tile of one head's queries through the keys that they see.
// Warps split the queries, so the softmax needs nothing from another warp and the probabilities
// stay in registers. V arrives while Q meets K, and the next K while P meets V.
//
// Unlike decode, this kernel fetches V's columns again when they are a part of K (a latent cache).
#pragma once

#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/fp8.cuh"
#include "kernels/cuda/variants.hpp"

namespace ringbench::cuda {

template <class T>
struct Forward : T {
  static constexpr bool kFp8 = false;
  static constexpr int kWarpQueries = T::kQueries / T::kWarps;

  using Q = SharedTile<T::kQueries, T::kDim, 0>;
  using K = SharedTile<T::kKeys, T::kDim, Q::kEnd>;
  using V = SharedTile<T::kKeys, T::kDim, K::kEnd>;
  static constexpr int kSharedBytes = V::kEnd;

  template <class Tile>
  RINGBENCH_DEVICE static auto reader(Tile /*tile*/, const Tensor& tensor, const Span& keys,
                                      const Pages& pages) {
    if constexpr (T::kGeneral) {
      return PagedReader<Tile, T::kThreads>(tensor, keys, pages);
    } else {
      return Reader<Tile, T::kThreads>(tensor, keys);
    }
  }

  template <class TileReader, class Tile>
  RINGBENCH_DEVICE static void fetch_next(TileReader& reader, Tile tile) {
    reader.fetch_next(tile);
  }

  template <DType kType, class Tile>
  RINGBENCH_DEVICE static void await(Tile /*tile*/) {
    await_fetches();
  }
};

// K and V are never in flight together, so their bytes take turns in one place.
template <class T>
struct Fp8Forward : Forward<T> {
  static_assert(T::kGeneral, "a scale of K may be negative");
  static constexpr bool kFp8 = true;

  template <class Tile>
  using Bytes = Staging<Tile, T::kThreads, Forward<T>::V::kEnd>;
  static constexpr int kSharedBytes = Bytes<typename Forward<T>::K>::kEnd;

  template <class Tile>
  RINGBENCH_DEVICE static void fetch_next(PagedReader<Tile, T::kThreads>& reader, Tile /*tile*/) {
    Bytes<Tile>().fetch_next(reader);
  }

  // No warp still reads the tile, because the other one has been awaited since.
  template <DType kType, class Tile>
  RINGBENCH_DEVICE static void await(Tile tile) {
    ptx::wait_copies<0>();
    Bytes<Tile>().template widen_into<kType>(tile);
    __syncthreads();
  }
};

template <DType kType, class C>
__global__ void __launch_bounds__(C::kThreads) forward_kernel(const ForwardArguments arguments) {
  const Attend& attend = arguments.attend;
  const Block& block = attend.block;
  const typename C::Q q{};
  const typename C::K k{};
  const typename C::V v{};
  report_progress(arguments.progress);

  const Schedule::Task task = arguments.schedule.task(blockIdx.x);
  const int kv_head = block.heads.kv_head(task.head);
  const int top = task.tile * C::kQueries;
  const Interval rows{top, static_cast<int>(block.q.shape.rows)};
  const Interval* intervals = block.intervals + task.batch * block.q.shape.rows;
  const Reach reach(intervals[top], intervals[top + min(C::kQueries, rows.last - top) - 1]);
  if (is_empty(reach.any) && result_is_prior(attend)) return;

  const int warp_row = warp_index() * C::kWarpQueries;
  // Worked out afresh at each use: the loop has no registers to keep them in.
  const auto queries = [&] {
    return Queries<C::kWarpQueries>(task.batch, task.head,
                                    {ptx::opaque(top) + warp_row, rows.last});
  };
  const Scales scales(block, kv_head, C::kFp8);
  const Scorer<C::kWarpQueries, C::kKeys, C::kGeneral> scorer(block, queries(), scales.scores);
  OnlineSoftmax<C::kWarpQueries, C::kDim> softmax;

  const Span span{task.batch, kv_head, reach.any};
  auto k_reader = C::reader(k, block.k, span, block.pages);
  auto v_reader = C::reader(v, block.v, span, block.pages);
  if (!is_empty(reach.any)) {
    // A padded query's NaN stays in its own row of the scores, which the mask replaces.
    Reader<typename C::Q, C::kThreads>(block.q, {task.batch, task.head, rows}).fetch_next(q);
    C::fetch_next(k_reader, k);
    ptx::commit_copies();
  }
  for (Interval keys = reach.any; keys.first < keys.last; keys.first += C::kKeys) {
    C::template await<kType>(k);
    C::fetch_next(v_reader, v);
    ptx::commit_copies();

    Fragment<C::kWarpQueries, C::kKeys> scores;
    multiply_add<kType, C::kDim>(scores, rows_of(q, warp_row), rows_of(k));
    scorer.modify(scores, keys);
    if (reach.is_edge(keys.first, C::kKeys)) Mask(block, queries()).apply(scores, keys.first);

    C::template await<kType>(v);
    if (keys.first + C::kKeys < keys.last) C::fetch_next(k_reader, k);
    ptx::commit_copies();

    softmax.exponentiate(scores, scorer.to_log2());
    scorer.drop(scores, scorer.dropped(keys));
    softmax.template accumulate<kType>(scores, columns_of(v));
  }

  auto partial = softmax.finish(scorer.gain() * scales.output);
  write_result<kType>(attend, queries(), partial);
}

template <class T, class C = Forward<T>>
Variant<ForwardArguments> forward_variant() {
  return variant_of<C>(forward_kernel<DType::bf16, C>, forward_kernel<DType::fp16, C>);
}

template <class T>
Variant<ForwardArguments> fp8_forward_variant() {
  return forward_variant<T, Fp8Forward<T>>();
}

}  // namespace ringbench::cuda
