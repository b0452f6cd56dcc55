// Attention the textbook way, in three passes through memory. The two products run on the tensor
// cores, as a framework's would, so the baseline is slow for the honest reason.
// The scores and the probabilities take 6 bytes of scratch memory for each pair of query and key.
#include "kernels/cuda/enqueue.hpp"
#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/fp8.cuh"
#include "kernels/cuda/rows.cuh"

namespace ringbench::cuda {
namespace {

constexpr int kTile = 64;  // along all three sides of a product
constexpr int kWarpRows = 16;
constexpr int kThreads = 32 * kTile / kWarpRows;
using Left = SharedTile<kTile, kTile, 0>;
using Right = SharedTile<kTile, kTile, Left::kEnd>;
using RightBytes = Staging<Right, kThreads, Right::kEnd>;

struct NaiveArguments {
  Attend attend;
  Tensor scores;         // fp32 [batch, queries, heads, keys rounded up to tiles]
  Tensor probabilities;  // the same in 16 bits, relative to each row's maximum
  float* lse;            // [batch, heads, queries]
  float* totals;         // of the probabilities, likewise
  volatile uint32_t* progress;
};

// The tile of a [batch, queries, heads, columns] matrix that this block computes.
struct Place {
  Span rows;
  int kv_head;
  int column;

  RINGBENCH_DEVICE Place(const Block& block, const Shape& shape) {
    const uint32_t across = ceil_div(shape.dim, kTile);
    const Row tile =
        row_at(blockIdx.x / across, {shape.batch, ceil_div(shape.rows, kTile), shape.heads});
    rows = {tile.batch, tile.head, {tile.row * kTile, static_cast<int>(shape.rows)}};
    kv_head = block.heads.kv_head(tile.head);
    column = blockIdx.x % across * kTile;
  }

  static int64_t count(const Shape& shape) {
    return shape.batch * shape.heads * ceil_div(shape.rows, kTile) * ceil_div(shape.dim, kTile);
  }

  RINGBENCH_DEVICE Queries<kWarpRows> queries() const {
    return {rows.batch, rows.head, {rows.rows.first + warp_index() * kWarpRows, rows.rows.last}};
  }
};

// Fetches the tile at the start of a span, from `column` on.
template <class Tile>
RINGBENCH_DEVICE void fetch(Tile tile, Tensor tensor, const Span& span, int column) {
  tensor.data = static_cast<uint16_t*>(tensor.data) + column;
  tensor.shape.dim -= column;
  Reader<Tile, kThreads>(tensor, span).fetch_next(tile);
  ptx::commit_copies();
}

// Fetches the right factor from K or V, and waits for both factors.
template <DType kType, bool kFp8>
RINGBENCH_DEVICE void await_factors(Tensor tensor, const Span& span, int column) {
  if constexpr (kFp8) {
    const Pages none;
    tensor.data = static_cast<uint8_t*>(tensor.data) + column;
    tensor.shape.dim -= column;
    PagedReader<Right, kThreads> reader(tensor, span, none);
    RightBytes().fetch_next(reader);
    ptx::commit_copies();
    ptx::wait_copies<0>();
    RightBytes().widen_into<kType>(Right());
  } else {
    fetch(Right(), tensor, span, column);
  }
  await_fetches();
}

template <DType kType, bool kFp8>
__global__ void __launch_bounds__(kThreads) scores_kernel(const NaiveArguments arguments) {
  const Block& block = arguments.attend.block;
  const Place place(block, arguments.scores.shape);
  const Interval keys{place.column, static_cast<int>(block.k.shape.rows)};
  report_progress(arguments.progress);

  Fragment<kWarpRows, kTile> scores;
  for (int d = 0; d < block.q.shape.dim; d += kTile) {
    fetch(Left(), block.q, place.rows, d);
    await_factors<kType, kFp8>(block.k, {place.rows.batch, place.kv_head, keys}, d);
    multiply_add<kType, kTile>(scores, rows_of(Left(), warp_index() * kWarpRows), rows_of(Right()));
    __syncthreads();
  }
  const auto queries = place.queries();
  const Scales scales(block, place.kv_head, kFp8);
  Scorer<kWarpRows, kTile, true>(block, queries, scales.scores).modify(scores, keys);
  Mask(block, queries).apply(scores, keys.first);
  scores.each_pair([&](float low, float high, int i, int j) {
    float* to = queries.at[i].in<float>(arguments.scores) + keys.first + scores.column(j);
    if (queries.at[i].real) *reinterpret_cast<float2*>(to) = {low, high};
  });
}

struct SoftmaxRows : NaiveArguments {
  RINGBENCH_DEVICE void operator()(const Team<kWide>& team) const {
    const auto from = team.row_of(scores);
    float max = -FLT_MAX;
    team.each([&](int column) {
      for (const float score : from.load(column).at) max = fmaxf(max, score);
    });
    max = max_over(team.lanes, max);

    const Block& block = attend.block;
    const Modifiers& modifiers = block.modifiers;
    const uint32_t threshold = modifiers.dropout.threshold;
    const uint32_t word = threshold == 0 ? 0 : dropout_word(block, team.row);
    const int last_key = block.k.shape.rows - 1;
    const float total = team.sum([&](int column) {
      const auto x = from.load(column);
      const auto p = x.of([&](int i) { return ptx::exp2((x[i] - max) * kLog2E); });
      team.row_of(probabilities).store(column, [&](int i) {
        const int32_t* position = modifiers.key_positions + min(column + i, last_key);
        return threshold == 0 || dropout_keeps(word, *position, threshold) ? p[i] : 0.0F;
      });
      return p.dot(p.of([](int) { return 1.0F; }));
    });
    if (!team.leads()) return;
    lse[team.row.statistic(scores.shape)] = total_lse(max, total);
    totals[team.row.statistic(scores.shape)] = total;
  }
};

template <DType kType, bool kFp8>
__global__ void __launch_bounds__(kThreads) values_kernel(const NaiveArguments arguments) {
  const Block& block = arguments.attend.block;
  const Place place(block, arguments.attend.result.out.shape);
  const int batch = place.rows.batch;
  const int real_keys = block.intervals[(batch + 1) * block.q.shape.rows - 1].last;
  report_progress(arguments.progress);

  Partial<kWarpRows, kTile> partial;
  for (int key = 0; key < real_keys; key += kTile) {
    fetch(Left(), arguments.probabilities, place.rows, key);
    await_factors<kType, kFp8>(block.v, {batch, place.kv_head, {key, real_keys}}, place.column);
    multiply_add<kType, kTile>(partial.out, rows_of(Left(), warp_index() * kWarpRows),
                               columns_of(Right()));
    __syncthreads();
  }
  const auto queries = place.queries();
  const float gain = gain_of(block.modifiers.dropout) * Scales(block, place.kv_head, kFp8).output;
#pragma unroll
  for (int i = 0; i < kWarpRows / 8; ++i) {
    const int64_t index = queries.at[i].statistic(block.q.shape);
    const float factor = gain * normalizer(arguments.totals[index]);
    partial.lse[i] = arguments.lse[index];
    for (float& value : partial.out.at[i]) value *= factor;
  }
  write_result<kType>(arguments.attend, queries, partial, place.column);
}

struct Products {
  KernelPair<NaiveArguments> scores;
  KernelPair<NaiveArguments> values;
};

template <bool kFp8>
Products products_of() {
  constexpr int kBytes = kFp8 ? RightBytes::kEnd : Right::kEnd;
  return {{{scores_kernel<DType::bf16, kFp8>, kThreads, kBytes},
           {scores_kernel<DType::fp16, kFp8>, kThreads, kBytes}},
          {{values_kernel<DType::bf16, kFp8>, kThreads, kBytes},
           {values_kernel<DType::fp16, kFp8>, kThreads, kBytes}}};
}

const Products kProducts = products_of<false>();
const Products kFp8Products = products_of<true>();

}  // namespace

void enqueue_naive(Queue& queue, const Attend& attend) {
  const DType dtype = attend.block.q.dtype;
  Shape shape = attend.block.q.shape;
  shape.dim = round_up(attend.block.k.shape.rows, kTile);
  const int64_t rows = shape.batch * shape.heads * shape.rows;
  const NaiveArguments arguments{attend,
                                 queue.reserve(DType::fp32, shape, kTile),
                                 queue.reserve(dtype, shape, kTile),
                                 queue.reserve<float>(rows),
                                 queue.reserve<float>(rows),
                                 queue.context().progress};
  const Products& products = attend.block.k.dtype == DType::fp8 ? kFp8Products : kProducts;
  queue.launch(products.scores.of(dtype), Place::count(shape), arguments);
  launch_rows<kWide>(queue, SoftmaxRows{arguments}, shape);
  queue.launch(products.values.of(dtype), Place::count(attend.result.out.shape), arguments);
}

}  // namespace ringbench::cuda
