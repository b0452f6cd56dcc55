// The backward pass on sm_90a. A block stays on its multiprocessor and draws tasks, each a tile of
// keys for one query head. One warp of the first warpgroup, the producer, fetches by TMA. The other
// two warpgroups, the consumers, take 64 keys each, and keep their dK and dV in registers:
//
//   P' = exp(K Q' - lse)    dS' = P' (V dO' - delta)    dV += P' dO    dK += dS' Q    dQ += dS K
//
// P and dS are computed transposed, so they feed dV and dK from registers. dQ sums over the keys of
// both consumers, so dS also passes through shared memory, and each consumer computes half of dQ.
#include "kernels/cuda/hopper/backward_producer.cuh"

namespace ringbench::cuda {
namespace {

// All warps start with 168 registers, which is a multiprocessor's share for each.
constexpr int kProducerRegisters = 24;
constexpr int kConsumerRegisters = 240;

constexpr int kDsBarrier = 1;  // the named barrier at which both halves of dS are in shared memory

template <DType kType, class C>
class Consumer {
 public:
  // `warp` counts the consumers' warps.
  RINGBENCH_DEVICE Consumer(const HopperBackwardArguments& arguments, int warp)
      : arguments_(arguments),
        warp_(warp),
        scales_(arguments.magnitudes, Dropout{}),
        writer_(C::kWritersStart + warp * GradientWriter::kBytes) {}

  RINGBENCH_DEVICE void run() {
    for (keys_.await_full(); uniform(C::task().top.real) != 0; keys_.await_full()) {
      const KeyTask& task = C::task();
      const Mask<16> mask = mask_of(task.top);
      KeySums dk;
      KeySums dv;
      const int last = uniform(task.queries.last);
#pragma unroll 1
      for (int query = uniform(task.queries.first); query < last; query += C::kQueries) {
        take_queries(query, mask, dk, dv);
      }

      const Row first{task.top.batch, task.top.row + 16 * warp_, task.kv_head};
      __syncwarp();  // every lane has read the task before one of them releases it
      keys_.release();
      writer_.add(arguments_.dk, first, 0, dk, ds_factor());
      writer_.add(arguments_.dv, first, 0, dv, scales_.undo_p());
    }
    GradientWriter::await_reads();
  }

 private:
  using Scores = Fragment<16, C::kQueries>;  // keys down, queries across
  using KeySums = Fragment<16, C::kDim>;
  using QuerySums = Fragment<16, kBoxColumns>;

  // A consumer's half of dQ is 64 x 64: half the queries at dim 64, and half the columns at 128.
  static constexpr bool kHalvesQueries = C::kDim == kBoxColumns;

  RINGBENCH_DEVICE int consumer() const { return warp_ / 4; }
  RINGBENCH_DEVICE float ds_factor() const {
    return arguments_.backward.block.scale * scales_.undo_ds();
  }

  // The queries that see each of this lane's keys. None sees a key beyond the tensor's end.
  RINGBENCH_DEVICE Mask<16> mask_of(const Row& top) const {
    const Shape& shape = arguments_.backward.block.k.shape;
    Mask<16> mask;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const Row key{top.batch, top.row + 16 * warp_ + Scores::row(i)};
      if (key.row < shape.rows) mask.seen[i] = arguments_.backward.transposed[key.token(shape)];
    }
    return mask;
  }

  // Each product is started before the arithmetic on the previous one's result.
  RINGBENCH_DEVICE void take_queries(int query, const Mask<16>& mask, KeySums& dk, KeySums& dv) {
    const KeyTask& task = C::task();
    const auto keys = keys_.tile();
    const auto queries = queries_.await_full();
    Scores p;
    Scores ds;
    start_product<kType>(p, keys.first().from_row(64 * consumer()), queries.first());
    start_product<kType>(ds, keys.second().from_row(64 * consumer()), queries.second());

    await_product<1>(p);
    if (task.reach.is_edge(query, C::kQueries)) mask.apply(p, query);
    const float to_log2 = arguments_.backward.block.scale * kLog2E;
    C::exponents(queries).each(p, [&](float& score, int, int, float exponent) {
      score = ptx::exp2(fmaf(score, to_log2, exponent));
    });
    pin(p);

    // This returns at once, but it is a loop. In straight-line code the assembler would put the
    // next wait before the exponentials, and nothing would overlap.
    queries_.await_full();
    await_product<0>(ds);
    C::offsets(queries).each(ds, [&](float& dp, int i, int j, float offset) {
      dp = fmaf(dp, scales_.ds_over_p(), offset) * p.at[i][j];
    });
    auto rounded_p = rounded<kType>(p);
    auto rounded_ds = rounded<kType>(ds);
    start_adding_product<kType>(dv, rounded_p, queries.second());

    const typename C::DS shared_ds = C::ds(queries_.stage());
    share(shared_ds, rounded_ds);
    const int first_row = kHalvesQueries ? 64 * consumer() : 0;
    const int box = kHalvesQueries ? 0 : consumer();
    QuerySums dq;
    start_product<kType, true>(dq, shared_ds.from_row(first_row), keys.first().box(box));
    start_adding_product<kType>(dk, rounded_ds, queries.first());

    await_product<1>(dq);
    pin(dv);
    const Row first{task.top.batch, query + first_row + warp_ % 4 * 16, task.top.head};
    writer_.add(arguments_.dq, first, box * kBoxColumns, dq, ds_factor());
    await_product<0>(dk);
    queries_.release();
  }

  // Stores this warp's keys of dS, and waits for every other warp's.
  RINGBENCH_DEVICE void share(typename C::DS tile, const RoundedFactor<16, C::kQueries>& ds) const {
    const int lane = lane_index();
    const uint32_t first = tile.offset(lane / 16 * 8 + lane % 8, 16 * warp_ + (lane & 8));
#pragma unroll
    for (int query = 0; query < C::kQueries; query += 16) {
      ptx::store_matrices_transposed(shared_address(first + query * tile.kPitch),
                                     ds.blocks[0][query / 16]);
    }
    ptx::fence_async_proxy();
    ptx::barrier_sync<kConsumerThreads>(kDsBarrier);
  }

  const HopperBackwardArguments& arguments_;
  int warp_;
  Scales<kType> scales_;
  GradientWriter writer_;
  typename C::KeyPipeline keys_;
  typename C::QueryPipeline queries_;
};

template <DType kType, class C>
__global__ void __launch_bounds__(C::kThreads, 1)
    hopper_backward_kernel(const __grid_constant__ HopperBackwardArguments arguments) {
  const int warp = uniform(warp_index());
  if (warp == 0 && ptx::elect_one()) {
    for (const CUtensorMap* map : {&arguments.q, &arguments.k, &arguments.v, &arguments.dout,
                                   &arguments.dq, &arguments.dk, &arguments.dv}) {
      ptx::prefetch_tensor_map(map);
    }
    C::KeyPipeline::init();
    C::QueryPipeline::init();
    ptx::mbarrier_init(C::landed(), 1);
    ptx::fence_mbarrier_init();
  }
  __syncthreads();

  if (warp < 4) {
    ptx::lower_registers<kProducerRegisters>();
    if (warp == 0) BackwardProducer<kType, C>(arguments).run();
  } else {
    ptx::raise_registers<kConsumerRegisters>();
    Consumer<kType, C>(arguments, warp - 4).run();
  }
}

template <class C>
Variant<HopperBackwardArguments> hopper_variant() {
  return variant_of<C>(hopper_backward_kernel<DType::bf16, C>,
                       hopper_backward_kernel<DType::fp16, C>, Chips::hopper);
}

}  // namespace

const Variant<HopperBackwardArguments> kHopperBackward64 = hopper_variant<HopperBackward<64>>();
const Variant<HopperBackwardArguments> kHopperBackward128 = hopper_variant<HopperBackward<128>>();

}  // namespace ringbench::cuda
