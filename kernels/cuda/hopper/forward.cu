// The forward pass on sm_90a. A block stays on its multiprocessor and draws tasks, each a tile of
// one head's queries. One thread of the first warpgroup, the producer, fetches by TMA. The other
// two warpgroups, the consumers, take 64 queries each.
//
// The producer keeps two stages each of keys and of values in flight, with 128 rows in a stage.
#include "kernels/cuda/hopper/forward_epilogue.cuh"
#include "kernels/cuda/hopper/pipeline.cuh"

namespace ringbench::cuda {
namespace {

constexpr int kQueries = kBoxRows;
constexpr int kKeys = kBoxRows;

// All warps start with 168 registers, which is a multiprocessor's share for each.
constexpr int kProducerRegisters = 40;
constexpr int kConsumerRegisters = 232;

// What the producer tells the consumers with each tile of queries.
//
// TMA cannot leave out rows, so tiles of keys are counted back from the last key that any of the
// queries sees, and padding is never fetched. The first tile may start before row 0, with zeros.
struct Task {
  Row top;        // not real when no task is left
  Interval keys;  // a whole number of tiles
  Reach reach;
  Part part;
};

template <int kDim>
struct Hopper : Tiles<kDim, kQueries, kKeys, kBlockWarps, false> {
  using Tile = BoxTile<kDim>;
  using Q = Pipeline<Tile, 1, 0, 5 * Tile::kBytes>;
  using K = Pipeline<Tile, 2, Q::kEnd, Q::kBarrierEnd>;
  using V = Pipeline<Tile, 2, K::kEnd, K::kBarrierEnd>;
  static_assert(V::kEnd == 5 * Tile::kBytes);
  static constexpr int kSharedBytes = V::kBarrierEnd + sizeof(Task);

  // It belongs to Q's stage.
  RINGBENCH_DEVICE static Task& task() { return *shared_pointer<Task>(V::kBarrierEnd); }
};

// Passes over tasks that have nothing to write.
RINGBENCH_DEVICE bool draw_task(const HopperForwardArguments& arguments, Task& task) {
  const Attend& attend = arguments.attend;
  const TaskList& list = arguments.tasks.list;
  const int rows = static_cast<int>(attend.block.q.shape.rows);
  for (;;) {
    const uint32_t entry = take_entry(arguments.tasks);
    if (entry >= list.entries()) return false;
    const auto [batch, head, tile] = list.task(entry);
    task.top = {batch, tile * kQueries, head, true};
    const Interval* intervals = attend.block.intervals + task.top.token(attend.block.q.shape);
    task.reach = {intervals[0], intervals[min(kQueries, rows - task.top.row) - 1]};
    if (is_empty(task.reach.any) && result_is_prior(attend)) continue;
    const auto [first, last] = task.reach.any;
    const int tiles = (last - first + kKeys - 1) / kKeys;
    task.part = list.part(entry, tiles);
    task.keys = rows_of(task.part, last - tiles * kKeys, tiles, kKeys);
    if (task.part.index < task.part.count) return true;
  }
}

// K runs a tile ahead of V, as the consumers need them. The first K need not wait for Q's stage.
template <class C>
RINGBENCH_DEVICE void produce(const HopperForwardArguments& arguments) {
  typename C::Q q;
  typename C::K k;
  typename C::V v;
  for (Task task; draw_task(arguments, task);) {
    const int kv_head = arguments.attend.block.heads.kv_head(task.top.head);
    const auto fetch = [&](auto& pipeline, const CUtensorMap& map, int key) {
      if (key >= task.keys.last) return;
      pipeline.await_free();
      pipeline.fill(map, {task.top.batch, key, kv_head});
    };
    fetch(k, arguments.k, task.keys.first);
    q.await_free();
    C::task() = task;
    q.fill(arguments.q, task.top);
#pragma unroll 1
    for (int key = task.keys.first; key < task.keys.last; key += kKeys) {
      fetch(k, arguments.k, key + kKeys);
      fetch(v, arguments.v, key);
    }
  }
  q.await_free();
  C::task().top.real = false;
  q.leave_unfilled();
}

template <DType kType, class C>
class Consumer {
 public:
  RINGBENCH_DEVICE Consumer(const HopperForwardArguments& arguments, int index)
      : arguments_(arguments),
        attend_(arguments.attend),
        first_row_(index * kQueries / 2),
        turns_(index) {}

  RINGBENCH_DEVICE void run() {
    for (;;) {
      const typename C::Tile q = q_.await_full().from_row(first_row_);
      if (uniform(C::task().top.real) == 0) return turns_.finish();
      const Task task = C::task();
      const int warp_row = task.top.row + first_row_ + warp_index() % 4 * 16;
      const Queries<16> queries(task.top.batch, task.top.head,
                                {warp_row, static_cast<int>(attend_.block.q.shape.rows)});
      const Interval keys{uniform(task.keys.first), uniform(task.keys.last)};
      __syncwarp();  // every lane has read the task before one of them releases it
      Prior prior;
      Prior::prefetch(attend_, queries);
      Softmax softmax;
      const auto load_prior = [&] { prior.load(attend_, queries); };
      if (is_empty(keys)) {
        q_.release();
        load_prior();
      } else {
        attend(q, keys, task.reach, Mask(attend_.block, queries), softmax, load_prior);
      }
      auto partial = softmax.finish(1.0F);
      if (join_parts(arguments_, task.part, partial)) {
        prior.merge_into(attend_, queries, partial);
        store_result<kType>(attend_, queries, partial);
      }
      __syncwarp();
    }
  }

 private:
  using Softmax = OnlineSoftmax<16, C::kDim>;
  using Prior = EarlyPrior<C::kDim>;

  // A tile's softmax runs while the tensor cores add the previous tile's P times V. The last tile's
  // has no softmax beside it, and `meanwhile` gets that time and the scores' registers.
  template <class Meanwhile>
  RINGBENCH_DEVICE void attend(typename C::Tile q, Interval keys, const Reach& reach,
                               const Mask<16>& mask, Softmax& softmax, Meanwhile meanwhile) {
    const float to_log2 = attend_.block.scale * kLog2E;
    Fragment<16, kKeys> scores;
    const auto exponentiate = [&](int key) {
      // A padded query's NaN stays in its own row of the scores, which the mask replaces.
      if (reach.is_edge(key, kKeys)) mask.apply(scores, key);
      softmax.exponentiate(scores, to_log2);
    };

    start_product<kType>(scores, q, k_.await_full());
    await_product<0>(scores);
    k_.release();
    exponentiate(keys.first);
    auto weights = rounded<kType>(scores);

    for (int key = keys.first + kKeys; key < keys.last; key += kKeys) {
      const typename C::Tile k = k_.await_full();
      turns_.await();
      start_product<kType>(scores, q, k);
      start_adding_product<kType>(softmax.sums(), weights, v_.await_full());
      turns_.pass();

      await_product<1>(scores);
      k_.release();
      exponentiate(key);
      pin(scores);

      // This returns at once, but it is a loop. In straight-line code the assembler would put the
      // next wait before the softmax, and nothing would overlap.
      v_.await_full();
      await_product<0>(softmax.sums());
      v_.release();
      weights = rounded<kType>(scores);
      softmax.decay();
    }

    q_.release();
    start_adding_product<kType>(softmax.sums(), weights, v_.await_full());
    meanwhile();
    await_product<0>(softmax.sums());
    v_.release();
  }

  const HopperForwardArguments& arguments_;
  const Attend& attend_;
  int first_row_;  // within the tile
  Turns turns_;
  typename C::Q q_;
  typename C::K k_;
  typename C::V v_;
};

template <DType kType, class C>
__global__ void __launch_bounds__(C::kThreads, 1)
    hopper_forward_kernel(const __grid_constant__ HopperForwardArguments arguments) {
  const int warp = uniform(warp_index());
  if (warp == 0 && ptx::elect_one()) {
    ptx::prefetch_tensor_map(&arguments.q);
    ptx::prefetch_tensor_map(&arguments.k);
    ptx::prefetch_tensor_map(&arguments.v);
    C::Q::init();
    C::K::init();
    C::V::init();
    ptx::fence_mbarrier_init();
  }
  __syncthreads();

  if (warp < 4) {
    ptx::lower_registers<kProducerRegisters>();
    if (warp == 0 && ptx::elect_one()) produce<C>(arguments);
  } else {
    ptx::raise_registers<kConsumerRegisters>();
    Consumer<kType, C>(arguments, warp / 4 - 1).run();
  }
}

template <class C>
Variant<HopperForwardArguments> hopper_variant() {
  return variant_of<C>(hopper_forward_kernel<DType::bf16, C>, hopper_forward_kernel<DType::fp16, C>,
                       Chips::hopper);
}

}  // namespace

const Variant<HopperForwardArguments> kHopperForward64 = hopper_variant<Hopper<64>>();
const Variant<HopperForwardArguments> kHopperForward128 = hopper_variant<Hopper<128>>();

}  // namespace ringbench::cuda
