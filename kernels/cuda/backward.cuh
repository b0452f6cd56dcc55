// The backward pass. A block keeps a tile of one head's keys, with their dK and dV in registers,
// and takes it through the queries that see it:
//
//   P = exp(Q K' - lse)    dS = P (dO V' - delta)    dV += P' dO    dK += dS' Q    dQ += dS K
//
// P and dS pass through shared memory, so each product is spread over the warps as suits it. The
// gradients are computed transposed: eight lanes then hold eight neighbours in a row, and atomic
// additions fill whole sectors. The next Q and dO arrive while dQ is computed.
#pragma once

#include "kernels/cuda/fetch.cuh"
#include "kernels/cuda/gradients.cuh"
#include "kernels/cuda/variants.hpp"

namespace ringbench::cuda {

template <class T>
struct Backward : T {
  using K = SharedTile<T::kKeys, T::kDim, 0>;
  using V = SharedTile<T::kKeys, T::kDim, K::kEnd>;
  using Q = SharedTile<T::kQueries, T::kDim, V::kEnd>;
  using DOut = SharedTile<T::kQueries, T::kDim, Q::kEnd>;
  using P = SharedTile<T::kQueries, T::kKeys, DOut::kEnd>;
  using DS = SharedTile<T::kQueries, T::kKeys, P::kEnd>;
  static constexpr int kSharedBytes = DS::kEnd;

  using Scores = WarpShare<T::kQueries, T::kKeys, T::kWarps>;
  using KeyGradient = WarpShare<T::kDim, T::kKeys, T::kWarps>;
  using QueryGradient = WarpShare<T::kDim, T::kQueries, T::kWarps>;
};

// Waits for the tiles, where `rows` and `keys` start, and stores this warp's share of P and dS.
template <DType kType, class C>
RINGBENCH_DEVICE void differentiate_softmax(const AttendBackward& backward, Span rows,
                                            Interval keys, bool edge, const Scales<kType>& scales) {
  using Share = typename C::Scores;
  rows.rows.first += Share::row();
  keys.first += Share::column();
  const Queries<Share::kRows> queries(rows.batch, rows.head, rows.rows);
  const Scorer<Share::kRows, Share::kColumns, C::kGeneral> scorer(backward.block, queries,
                                                                  backward.block.scale);
  Statistics<Share::kRows> statistics(backward, queries);
  await_fetches();  // after the loads above, which would otherwise sink to where they are needed

  typename Share::Part p;
  multiply_add<kType, C::kDim>(p, rows_of(typename C::Q(), Share::row()),
                               rows_of(typename C::K(), Share::column()));
  const auto derivative = scorer.modify(p, keys);
  if (edge) {
    Mask mask(backward.block, queries);
    statistics.forget_blind_rows(queries, mask);
    mask.apply(p, keys.first);
  }
  p.each([&](float& score, int i, int) {
    score = ptx::exp2(fmaf(score, scorer.to_log2(), scales.exponent(statistics.lse[i])));
  });

  typename Share::Part ds;
  multiply_add<kType, C::kDim>(ds, rows_of(typename C::DOut(), Share::row()),
                               rows_of(typename C::V(), Share::column()));
  const uint32_t dropped = scorer.dropped(keys);
  scorer.drop(ds, dropped);
  ds.each([&](float& dp, int i, int j) {
    dp = fmaf(dp, scorer.gain() * scales.ds_over_p(), -statistics.delta[i] * scales.ds_over_p()) *
         (p.at[i][j] * derivative.at[i][j]);
  });
  scorer.drop(p, dropped);
  store<kType>(typename C::P(), Share::row(), Share::column(), p);
  store<kType>(typename C::DS(), Share::row(), Share::column(), ds);
}

template <DType kType, class C>
__global__ void __launch_bounds__(C::kThreads) backward_kernel(const BackwardArguments arguments) {
  using KeyShare = typename C::KeyGradient;
  using QueryShare = typename C::QueryGradient;
  const AttendBackward& backward = arguments.backward;
  const Block& block = backward.block;
  const typename C::K k{};
  const typename C::V v{};
  const typename C::Q q{};
  const typename C::DOut dout{};
  const typename C::P p{};
  const typename C::DS ds{};
  report_progress(arguments.progress);

  // Under a causal mask it is the first keys that take longest.
  const Schedule::Task task = arguments.schedule.task(blockIdx.x);
  const int top = (arguments.schedule.tiles - 1 - task.tile) * C::kKeys;
  const Span keys{task.batch,
                  static_cast<int>(block.heads.kv_head(task.head)),
                  {top, top + min(C::kKeys, static_cast<int>(block.k.shape.rows) - top)}};
  const Interval* transposed = backward.transposed + task.batch * block.k.shape.rows + top;
  Reach reach(transposed[0], transposed[keys.rows.last - 1 - top]);
  // With is_empty here the loop loses its own first test, and is scheduled with less lookahead.
  if (reach.any.first == reach.any.last) return;
  if (keys.rows.last - top < C::kKeys) reach.all = {};

  Span rows{task.batch, task.head, reach.any};  // those still to come
  Reader<typename C::Q, C::kThreads> q_reader(block.q, rows);
  Reader<typename C::DOut, C::kThreads> dout_reader(backward.dout, rows);
  const auto fetch_rows = [&](int first) {
    if (reach.is_edge(first, C::kQueries)) {
      const Interval* intervals = block.intervals + task.batch * block.q.shape.rows + first;
      const auto sees = [&](int r) { return !is_empty(intervals[r]); };
      q_reader.fetch_next(q, sees);
      dout_reader.fetch_next(dout, sees);
    } else {
      q_reader.fetch_next(q);
      dout_reader.fetch_next(dout);
    }
    ptx::commit_copies();
  };
  const auto is_seen = [&](int r) { return !is_empty(transposed[r]); };
  Reader<typename C::K, C::kThreads>(block.k, keys).fetch_next(k, is_seen);
  Reader<typename C::V, C::kThreads>(block.v, keys).fetch_next(v, is_seen);
  fetch_rows(rows.rows.first);

  const Scales<kType> scales(arguments.magnitudes, block.modifiers.dropout);
  typename KeyShare::Part dk;
  typename KeyShare::Part dv;
  for (; rows.rows.first < rows.rows.last; rows.rows.first += C::kQueries) {
    const int first = rows.rows.first;
    differentiate_softmax<kType, C>(backward, rows, keys.rows, reach.is_edge(first, C::kQueries),
                                    scales);
    __syncthreads();
    multiply_add<kType, C::kQueries>(dv, columns_of(dout, KeyShare::row()),
                                     columns_of(p, KeyShare::column()));
    multiply_add<kType, C::kQueries>(dk, columns_of(q, KeyShare::row()),
                                     columns_of(ds, KeyShare::column()));
    __syncthreads();
    if (first + C::kQueries < rows.rows.last) fetch_rows(first + C::kQueries);

    typename QueryShare::Part dq;
    multiply_add<kType, C::kKeys>(dq, columns_of(k, QueryShare::row()),
                                  rows_of(ds, QueryShare::column()));
    add_transposed<QueryShare>(backward.dq, rows, dq, block.scale * scales.undo_ds());
  }
  add_transposed<KeyShare>(backward.dk, keys, dk, block.scale * scales.undo_ds());
  add_transposed<KeyShare>(backward.dv, keys, dv,
                           gain_of(block.modifiers.dropout) * scales.undo_p());
}

template <class T, class C = Backward<T>>
Variant<BackwardArguments> backward_variant() {
  return variant_of<C>(backward_kernel<DType::bf16, C>, backward_kernel<DType::fp16, C>);
}

}  // namespace ringbench::cuda
