// Attention at dims beyond 256, for any number of queries. Rows and splits are as in decode.
//
// The sums of 16 rows would need more registers than a warp has, so a team of four warps shares
// them. Each member keeps a quarter of Q's columns and a quarter of the output's in registers. The
// members add up their parts of the scores through shared memory, and then all run the same
// softmax. Tiles of K and V take turns in the pipeline. A latent block's tile of K serves as V too.
#pragma once

#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/group_rows.cuh"
#include "kernels/cuda/stages.cuh"

namespace ringbench::cuda {

template <class T>
struct Large : T {
  static constexpr int kTeamWarps = 4;
  static constexpr int kTeamRows = 16;
  static constexpr int kDepth = T::kDim / kTeamWarps;         // a member's columns of Q and K
  static constexpr int kColumns = kMaxValueDim / kTeamWarps;  // and of V
  static_assert(T::kQueries == T::kWarps / kTeamWarps * kTeamRows && kMaxValueDim <= T::kDim);

  using Tile = SharedTile<T::kKeys, T::kDim, 0>;  // of K or V
  using Pipeline = Stages<0, Tile::kEnd, T::kThreads>;
  using Scores = Fragment<kTeamRows, T::kKeys>;
  static constexpr int kSharedBytes = Pipeline::kEnd + T::kThreads * sizeof(Scores);

  RINGBENCH_DEVICE static int member() { return warp_index() % kTeamWarps; }

  // A member takes 16 of every 64 columns of Q and K, so that one address reaches all of its own.
  RINGBENCH_DEVICE static int first_column() { return 16 * member(); }
  struct OwnKeys {
    Tile tile;

    template <bool kLeft>
    RINGBENCH_DEVICE ptx::Matrices block(int outer, int inner) const {
      const SharedFactor<Tile, false> all{tile, 0, first_column()};
      return all.template block<kLeft>(outer, kTeamWarps * inner);
    }
  };
};

// This member's columns of the team's queries. Those beyond the head dim are zero.
template <class C>
RINGBENCH_DEVICE auto load_own_queries(const Tensor& q, const Queries<C::kTeamRows>& queries) {
  RoundedFactor<C::kTeamRows, C::kDepth> own;
  const int column = C::first_column() + C::Scores::column(0);
  const int columns_left = static_cast<int>(q.shape.dim) - column;
#pragma unroll
  for (int block = 0; block < C::kDepth / 16; ++block) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int step = 16 * C::kTeamWarps * block + i / 2 * 8;
      const uint16_t* from = queries.at[i % 2].template in<uint16_t>(q) + column + step;
      own.blocks[0][block].word[i] =
          step < columns_left ? *reinterpret_cast<const uint32_t*>(from) : 0;
    }
  }
  return own;
}

// Where a warp leaves elements [4 * index, 4 * index + 4) of each lane's part of the scores.
template <class C>
RINGBENCH_DEVICE float4& score_slot(int warp, int index) {
  auto* slots = reinterpret_cast<float4*>(shared_memory() + C::Pipeline::kEnd);
  return slots[index * C::kThreads + warp * 32 + lane_index()];
}

template <class C>
RINGBENCH_DEVICE void share_part(const typename C::Scores& part) {
#pragma unroll
  for (int j = 0; j < C::Scores::kOwnColumns; j += 2) {
    score_slot<C>(warp_index(), j / 2) = {part.at[0][j], part.at[0][j + 1], part.at[1][j],
                                          part.at[1][j + 1]};
  }
}

// All members add in the same order, so they agree on every bit of the scores.
template <class C>
RINGBENCH_DEVICE typename C::Scores sum_parts() {
  typename C::Scores sum;
#pragma unroll
  for (int member = 0; member < C::kTeamWarps; ++member) {
#pragma unroll
    for (int j = 0; j < C::Scores::kOwnColumns; j += 2) {
      const float4 part = score_slot<C>(warp_index() - C::member() + member, j / 2);
      sum.at[0][j] += part.x;
      sum.at[0][j + 1] += part.y;
      sum.at[1][j] += part.z;
      sum.at[1][j + 1] += part.w;
    }
  }
  return sum;
}

template <DType kType, class C>
__global__ void __launch_bounds__(C::kThreads) large_kernel(const DecodeArguments arguments) {
  const Attend& attend = arguments.attend;
  const Block& block = attend.block;
  const bool is_fp8 = block.k.dtype == DType::fp8;
  const bool is_latent = block.is_latent();
  report_progress(arguments.progress);

  // Counting from the end starts the rows that see most under a causal mask first.
  const DecodeArguments::Task task = arguments.task(gridDim.x - 1 - blockIdx.x);
  const GroupRows group(block, task.batch, task.kv_head,
                        {task.row_tile * C::kQueries, (task.row_tile + 1) * C::kQueries});
  if (group.count() <= 0) return;
  const Span span{group.batch, group.kv_head,
                  split_of<C::kKeys>(block, group, task.split, arguments.splits)};
  if (is_empty(span.rows) && result_is_prior(attend)) return;

  typename C::Pipeline stages(is_fp8);
  PagedReader<typename C::Tile, C::kThreads> k_reader(block.k, span, block.pages);
  PagedReader<typename C::Tile, C::kThreads> v_reader(block.v, span, block.pages);
  Interval keys = span.rows;
  const auto fetch = [&](int shift, int ahead) {
    const int tiles_ahead = is_latent ? ahead : ahead / 2;
    if (keys.first + tiles_ahead * C::kKeys >= keys.last) return;
    if (is_latent || shift == 0) {
      stages.fetch_next(k_reader, shift);
    } else {
      stages.fetch_next(v_reader, shift);
    }
  };
  const auto widen = [](int shift) { C::Pipeline::template widen<kType, typename C::Tile>(shift); };
  stages.start(fetch);

  const int team_row = warp_index() / C::kTeamWarps * C::kTeamRows;
  Queries<C::kTeamRows> queries([&](int r) { return group(team_row + r); });
  const auto q = load_own_queries<C>(block.q, queries);
  const Scales scales(block, group.kv_head, is_fp8);
  const Mask mask(block, queries);
  const Scorer<C::kTeamRows, C::kKeys, true> scorer(block, queries, scales.scores);
  OnlineSoftmax<C::kTeamRows, C::kColumns> softmax;

  for (; keys.first < keys.last; keys.first += C::kKeys) {
    typename C::Tile tile{stages.acquire(fetch, widen)};
    typename C::Scores part;
    multiply_add<kType, C::kDepth>(part, q, typename C::OwnKeys{tile});
    share_part<C>(part);
    if (is_latent) {
      __syncthreads();
    } else {
      stages.release(fetch);
    }

    auto scores = sum_parts<C>();
    scorer.modify(scores, keys);
    mask.apply(scores, keys.first);
    softmax.exponentiate(scores, scorer.to_log2());
    scorer.drop(scores, scorer.dropped(keys));

    if (!is_latent) tile.shift = stages.acquire(fetch, widen);
    softmax.template accumulate<kType>(scores, columns_of(tile, C::member() * C::kColumns));
    stages.release(fetch);
  }

  auto partial = softmax.finish(scorer.gain() * scales.output);
  for (Row& query : queries.at) query.batch += task.split * block.q.shape.batch;
  add_prior_and_sinks(attend, queries, partial, C::member() * C::kColumns);
  __syncthreads();  // Every member has read the prior's LSE, so the result's may replace it.
  store_result<kType>(attend, queries, partial, C::member() * C::kColumns);
}

template <class T, class C = Large<T>>
Variant<DecodeArguments> large_variant() {
  return variant_of<C>(large_kernel<DType::bf16, C>, large_kernel<DType::fp16, C>);
}

}  // namespace ringbench::cuda
