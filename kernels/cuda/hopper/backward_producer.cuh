// The warp that feeds the backward pass on sm_90a: it draws tasks and fetches their tiles.
#pragma once

#include "kernels/cuda/gradients.cuh"
#include "kernels/cuda/hopper/backward_memory.cuh"

namespace ringbench::cuda {

// A row whose interval is empty is *idle*. It may hold NaN, which a product would spread to other
// rows, and TMA cannot leave it out. So the few tiles that have such rows stop here on their way,
// and those rows are set to zero. The whole warp calls every function.
template <DType kType, class C>
class BackwardProducer {
 public:
  RINGBENCH_DEVICE explicit BackwardProducer(const HopperBackwardArguments& arguments)
      : arguments_(arguments),
        backward_(arguments.backward),
        scales_(arguments.magnitudes, Dropout{}) {}

  // A task's first queries need not wait for the keys' stage, which the last task still holds.
  RINGBENCH_DEVICE void run() {
    for (KeyTask task; draw(task);) {
#pragma unroll 1
      for (int query = task.queries.first; query < task.queries.last; query += C::kQueries) {
        fetch_queries({task.top.batch, query, task.top.head},
                      task.reach.is_edge(query, C::kQueries));
        if (query == task.queries.first) fetch_keys(task);
      }
    }
    keys_.await_free();
    if (ptx::elect_one()) {
      C::task().top.real = false;
      keys_.leave_unfilled();
    }
  }

 private:
  // Passes over keys that no query sees.
  RINGBENCH_DEVICE bool draw(KeyTask& task) const {
    const Block& block = backward_.block;
    const TaskList& list = arguments_.tasks.list;
    for (;;) {
      const uint32_t entry = uniform(lane_index() == 0 ? take_entry(arguments_.tasks) : 0);
      if (entry >= list.entries()) return false;
      // Under a causal mask it is the first keys that take longest.
      const auto [batch, head, tile] = list.task(entry);
      const int top = (static_cast<int>(list.schedule.tiles) - 1 - tile) * C::kKeys;
      const int keys = min(C::kKeys, static_cast<int>(block.k.shape.rows) - top);
      task.top = {batch, top, head, true};
      task.kv_head = (block.heads.first + head) / block.heads.group - block.heads.first_kv;
      const Interval* transposed = backward_.transposed + task.top.token(block.k.shape);
      task.reach = {transposed[0], transposed[keys - 1]};
      if (is_empty(task.reach.any)) continue;
      if (keys < C::kKeys) task.reach.all = {};
      const auto [first, last] = task.reach.any;
      const int tiles = (last - first + C::kQueries - 1) / C::kQueries;
      const Part part = list.part(entry, tiles);
      task.queries = rows_of(part, first, tiles, C::kQueries);
      if (part.index < part.count) return true;
    }
  }

  RINGBENCH_DEVICE void fetch_keys(const KeyTask& task) {
    const Row first{task.top.batch, task.top.row, task.kv_head};
    const uint32_t idle = idle_rows<C::kKeys>(backward_.transposed, backward_.block.k.shape, first);
    keys_.await_free();
    if (lane_index() == 0) C::task() = task;
    fill(keys_, arguments_.k, arguments_.v, first, idle);
  }

  // Only a tile on an edge can have idle queries.
  RINGBENCH_DEVICE void fetch_queries(const Row& first, bool is_edge) {
    constexpr int kOwnRows = C::kQueries / 32;
    const Shape& shape = backward_.block.q.shape;
    uint32_t idle = 0;
    if (is_edge) idle = idle_rows<C::kQueries>(backward_.block.intervals, shape, first);
    const int64_t index = first.statistic(shape) + lane_index();
    const int rows_left = static_cast<int>(shape.rows) - first.row - lane_index();
    float lse[kOwnRows] = {};
    float delta[kOwnRows] = {};
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) {
      if (32 * i >= rows_left || (idle >> i & 1) != 0) continue;
      lse[i] = backward_.lse[index + 32 * i];
      delta[i] = backward_.delta[index + 32 * i];
    }
    queries_.await_free();
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) {
      C::exponents(queries_.tile()).set(lane_index() + 32 * i, scales_.exponent(lse[i]));
      C::offsets(queries_.tile()).set(lane_index() + 32 * i, -delta[i] * scales_.ds_over_p());
    }
    fill(queries_, arguments_.q, arguments_.dout, first, idle);
  }

  // Bit i is set if the tile's row `lane + 32 i` is idle. Rows beyond the tensor arrive as zeros.
  template <int kRows>
  RINGBENCH_DEVICE static uint32_t idle_rows(const Interval* intervals, const Shape& shape,
                                             const Row& first) {
    const Interval* own = intervals + first.token(shape) + lane_index();
    const int rows_left = static_cast<int>(shape.rows) - first.row - lane_index();
    uint32_t idle = 0;
#pragma unroll
    for (int i = 0; i < kRows / 32; ++i) {
      if (32 * i < rows_left && is_empty(own[32 * i])) idle |= 1U << i;
    }
    return idle;
  }

  template <class Stages>
  RINGBENCH_DEVICE void fill(Stages& stages, const CUtensorMap& first_map,
                             const CUtensorMap& second_map, const Row& first, uint32_t idle) {
    const auto pair = stages.tile();
    const bool stops_here = __any_sync(kAllLanes, idle != 0);
    const uint32_t mbarrier = stops_here ? C::landed() : stages.full();
    __syncwarp();  // one lane's arrival then passes on what all of them have stored
    if (ptx::elect_one()) {
      ptx::mbarrier_arrive_expecting(mbarrier, pair.kTileBytes);
      pair.first().load(first_map, first, mbarrier);
      pair.second().load(second_map, first, mbarrier);
    }
    if (stops_here) {
      ptx::mbarrier_wait(C::landed(), landed_parity_);
      landed_parity_ ^= 1;
      zero_rows(pair.first(), idle);
      zero_rows(pair.second(), idle);
      ptx::fence_async_proxy();
      __syncwarp();
      if (ptx::elect_one()) ptx::mbarrier_arrive(stages.full());
    }
    stages.advance();
  }

  template <class Tile>
  RINGBENCH_DEVICE static void zero_rows(Tile tile, uint32_t idle) {
#pragma unroll 1
    for (int row = lane_index(); idle != 0; row += 32, idle >>= 1) {
      if ((idle & 1) == 0) continue;
#pragma unroll 1
      for (int column = 0; column < Tile::kColumns; column += 8) {
        *shared_pointer<uint4>(tile.offset(row, column)) = {};
      }
    }
  }

  const HopperBackwardArguments& arguments_;
  const AttendBackward& backward_;
  Scales<kType> scales_;
  typename C::KeyPipeline keys_;
  typename C::QueryPipeline queries_;
  uint32_t landed_parity_ = 0;
};

}  // namespace ringbench::cuda
