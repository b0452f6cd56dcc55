// What the backward pass on sm_90a keeps in shared memory.
#pragma once

#include "kernels/cuda/hopper/gradient_writer.cuh"
#include "kernels/cuda/hopper/pipeline.cuh"
#include "kernels/cuda/scores.cuh"

namespace ringbench::cuda {

// What the producer tells the consumers with each tile of keys.
//
// TMA cannot add at a negative row, so tiles of queries are counted forwards from the first query
// that sees the keys, and not backwards as the forward pass counts its tiles of keys.
struct KeyTask {
  Row top;  // the first key, with the query head; not real when no task is left
  int kv_head;
  Interval queries;  // a whole number of tiles, from the first query that sees any of the keys
  Reach reach;       // in rows of queries
};

// The same rows of two tensors, K and V or Q and dO, followed by kExtraBytes.
template <int kDim, int kRows, int kExtraBytes = 0>
struct TilePair {
  using Tile = BoxTile<kDim, kRows>;
  static constexpr int kUnit = Tile::kUnit;
  static constexpr int kTileBytes = 2 * Tile::kBytes;
  static constexpr int kBytes = kTileBytes + kExtraBytes;

  uint32_t start;  // as in BoxTile

  RINGBENCH_DEVICE Tile first() const { return {start}; }
  RINGBENCH_DEVICE Tile second() const { return {start + Tile::kBytes / kUnit}; }
  RINGBENCH_DEVICE uint32_t extra_offset() const { return start * kUnit + kTileBytes; }
};

// A number for each query of a tile. Queries lie across a fragment's columns, and the numbers are
// ordered so that one load brings four of a lane's own.
struct PerQuery {
  float* values;

  RINGBENCH_DEVICE void set(int query, float value) const {
    values[query / 16 * 16 + query % 8 / 2 * 4 + query % 16 / 8 * 2 + query % 2] = value;
  }

  // Calls visit(at[i][j], i, j, the number of that element's query) on this lane's elements.
  template <int kQueries, class Visit>
  RINGBENCH_DEVICE void each(Fragment<16, kQueries>& fragment, Visit visit) const {
    const float4* own = reinterpret_cast<const float4*>(values) + lane_index() % 4;
#pragma unroll
    for (int j = 0; j < kQueries / 4; j += 4) {
      const float4 vector = own[j];
      const float numbers[] = {vector.x, vector.y, vector.z, vector.w};
#pragma unroll
      for (int n = 0; n < 8; ++n) {
        visit(fragment.at[n / 4][j + n % 4], n / 4, j + n % 4, numbers[n % 4]);
      }
    }
  }
};

// A tile has as many queries as leave each consumer thread 192 sums: dK, dV, S and dP.
template <int kDim, int kQueries = 8192 / kDim>
struct HopperBackward : Tiles<kDim, kQueries, kBoxRows, kBlockWarps, false> {
  using KeyStage = TilePair<kDim, kBoxRows>;
  using QueryStage = TilePair<kDim, kQueries, kSwizzleBytes>;
  using DS = BoxTile<kBoxRows, kQueries>;  // queries down, keys across
  static_assert(2 * kQueries * sizeof(float) <= kSwizzleBytes);

  static constexpr int kDsStart = KeyStage::kBytes + 2 * QueryStage::kBytes;
  static constexpr int kWritersStart = kDsStart + 2 * DS::kBytes;
  static constexpr int kBarrierStart = kWritersStart + kConsumerWarps * GradientWriter::kBytes;

  using KeyPipeline = Pipeline<KeyStage, 1, 0, kBarrierStart>;
  using QueryPipeline = Pipeline<QueryStage, 2, KeyPipeline::kEnd, KeyPipeline::kBarrierEnd>;
  static constexpr int kLandedStart = QueryPipeline::kBarrierEnd;
  static constexpr int kTaskStart = kLandedStart + 8;
  static constexpr int kSharedBytes = kTaskStart + sizeof(KeyTask);

  // With two of them, one barrier a tile is enough between the consumers.
  RINGBENCH_DEVICE static DS ds(uint32_t stage) {
    return {kDsStart / DS::kUnit + stage * (DS::kBytes / DS::kUnit)};
  }

  // What is added to a scaled score to give the exponent of P, and to a scaled dP to give dS / P.
  RINGBENCH_DEVICE static PerQuery exponents(QueryStage stage) {
    return {shared_pointer<float>(stage.extra_offset())};
  }
  RINGBENCH_DEVICE static PerQuery offsets(QueryStage stage) {
    return {exponents(stage).values + kQueries};
  }

  // The mbarrier of tiles that the producer must change before it hands them on.
  RINGBENCH_DEVICE static uint32_t landed() { return shared_address(kLandedStart); }

  // It belongs to the keys' stage.
  RINGBENCH_DEVICE static KeyTask& task() { return *shared_pointer<KeyTask>(kTaskStart); }
};

}  // namespace ringbench::cuda
