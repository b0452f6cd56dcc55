// Picks an attention kernel and its grid, and gives it tensors that are aligned as it needs them.
#include <algorithm>
#include <cfloat>

#include "kernels/cuda/enqueue.hpp"
#include "kernels/cuda/hopper/arguments.hpp"

namespace ringbench::cuda {
namespace {

// The first that can take a block is the fastest.
constexpr const Variant<ForwardArguments>* kForward[] = {
    &kForward64,         &kGeneralForward64, &kForward128,      &kSmallForward128,
    &kGeneralForward128, &kForward256,       &kSmallForward256, &kGeneralForward256};
constexpr const Variant<DecodeArguments>* kDecode[] = {&kDecode64, &kDecode128, &kDecode256};
constexpr const Variant<ForwardArguments>* kFp8Forward[] = {&kFp8Forward64, &kFp8Forward128,
                                                            &kFp8Forward256};
constexpr const Variant<DecodeArguments>* kCompactDecode[] = {&kCompactDecode64, &kCompactDecode128,
                                                              &kCompactDecode256};
constexpr const Variant<BackwardArguments>* kBackward[] = {&kBackward64,  &kGeneralBackward64,
                                                           &kBackward128, &kGeneralBackward128,
                                                           &kBackward256, &kGeneralBackward256};

bool is_fp8(const Block& block) { return block.k.dtype == DType::fp8; }

bool is_plain(const Block& block) {
  return !block.modifiers.any() && block.pages.table == nullptr && block.scale >= FLT_MIN &&
         !is_fp8(block);
}

int64_t larger_dim(const Block& block) { return std::max(block.q.shape.dim, block.v.shape.dim); }

bool needs_large_kernel(const Block& block) { return larger_dim(block) > kDecode256.tiling.dim; }

// The blocks that a multiprocessor has shared memory for.
int resident_blocks(const Context& context, const AnyKernel& kernel) {
  constexpr int kReservedBytes = 1024;  // what the system keeps of each block's
  return (context.shared_bytes + kReservedBytes) / (kernel.shared_bytes + kReservedBytes);
}

// A plain variant's large tiles pay only with two warps to a scheduler, one to compute a softmax
// while the other uses the tensor cores. General variants are the last resort.
template <class Arguments, size_t kCount>
const Variant<Arguments>* choose(Queue& queue, const Variant<Arguments>* const (&variants)[kCount],
                                 const Block& block) {
  const bool plain = is_plain(block);
  for (const Variant<Arguments>* variant : variants) {
    if (larger_dim(block) > variant->tiling.dim) continue;
    const AnyKernel& kernel = variant->kernels.bf16;
    const int warps = resident_blocks(queue.context(), kernel) * kernel.threads / 32;
    if (variant->tiling.general ? warps > 0 : plain && warps >= 8) return variant;
  }
  queue.fail(cudaErrorNotSupported);
  return nullptr;
}

// The elements that one asynchronous copy moves.
int64_t chunk_of(const Tensor& tensor) { return 16 / size_of(tensor.dtype); }

// Returns the tensor itself if its address, strides and dim are multiples of 16 bytes. Otherwise it
// returns a copy in scratch memory, with zeros up to the next chunk. A paged cache is copied whole.
Tensor in_chunks(Queue& queue, const Tensor& tensor) {
  if (is_aligned(tensor, chunk_of(tensor)) || tensor.shape.elements() == 0) return tensor;
  Tensor padded = queue.reserve(tensor.dtype, tensor.shape, chunk_of(tensor));
  padded.shape.dim = padded.strides.head;
  if (padded.shape.dim != tensor.shape.dim) {
    queue.zero(padded.data, size_of(padded.dtype) * padded.shape.elements());
  }
  enqueue(queue, Copy{{padded.data, padded.dtype, tensor.shape, padded.strides}, tensor});
  return padded;
}

Block in_chunks(Queue& queue, Block block) {
  if (size_of(block.q.dtype) != 2) queue.fail(cudaErrorNotSupported);
  const bool is_latent = block.is_latent();
  block.q = in_chunks(queue, block.q);
  block.k = in_chunks(queue, block.k);
  if (is_latent) {
    // More of K's columns fill V's last chunk. Their sums are never stored.
    block.v.data = block.k.data;
    block.v.strides = block.k.strides;
    block.v.shape.dim = std::min(round_up(block.v.shape.dim, chunk_of(block.v)), block.k.shape.dim);
  } else {
    block.v = in_chunks(queue, block.v);
  }
  return block;
}

// Calls launch(attend) with the result aligned to pairs: the real one if that can be, and else
// partial results in scratch memory, which are then merged.
template <class Launcher>
void in_splits(Queue& queue, Attend attend, int64_t splits, Launcher launch) {
  if (attend.block.v.shape.dim > kMaxValueDim) queue.fail(cudaErrorNotSupported);
  attend.block = in_chunks(queue, attend.block);
  if (splits == 1 && is_aligned(attend.result.out, 2) &&
      (attend.prior.out.data == nullptr || is_aligned(attend.prior.out, 2))) {
    launch(attend);
    return;
  }
  Shape shape = attend.result.out.shape;
  shape.batch *= splits;
  const State partials = queue.reserve_state(shape);
  queue.forgo_late_blocks();
  launch(Attend{.block = attend.block, .result = partials});
  enqueue_merge(queue, attend, partials);
}

// A section is a few waves of blocks, and a whole number of groups.
Schedule schedule_of(const Queue& queue, const Block& block, int64_t tiles) {
  const Shape& shape = block.q.shape;
  const int64_t all_heads = shape.batch * shape.heads;
  const int64_t section =
      round_up(ceil_div(4 * queue.context().multiprocessors, tiles), block.heads.group);
  return {static_cast<uint32_t>(shape.heads), static_cast<uint32_t>(all_heads),
          static_cast<uint32_t>(tiles),
          static_cast<uint32_t>(std::clamp<int64_t>(section, 1, all_heads))};
}

void enqueue_forward(Queue& queue, const Attend& attend) {
  const auto* variant = is_fp8(attend.block) ? choose(queue, kFp8Forward, attend.block)
                                             : choose(queue, kForward, attend.block);
  if (variant == nullptr) return;
  const Tensor& q = attend.block.q;
  const Schedule schedule =
      schedule_of(queue, attend.block, ceil_div(q.shape.rows, variant->tiling.queries));
  in_splits(queue, attend, 1, [&](const Attend& aligned) {
    queue.launch(variant->kernels.of(q.dtype), schedule.blocks(),
                 {aligned, schedule, queue.context().progress});
  });
}

void enqueue_wgmma_forward(Queue& queue, const Attend& attend) {
  const int64_t tiles = ceil_div(attend.block.q.shape.rows, kHopperForward128.tiling.queries);
  const Schedule schedule = schedule_of(queue, attend.block, tiles);
  in_splits(queue, attend, 1,
            [&](const Attend& aligned) { enqueue_hopper(queue, aligned, schedule); });
}

// Splits fill whole waves of blocks: one, or up to four if blocks stay long, which evens out
// sequences of different lengths. `tasks` is the number of blocks without any splitting.
int64_t count_splits(const Context& context, const AnyKernel& kernel, int64_t tasks,
                     int64_t key_tiles) {
  constexpr int64_t kLongBlock = 32;  // tiles
  constexpr int64_t kShortestBlock = 2;
  constexpr int kMostBlocks = 4;  // that a multiprocessor has registers for
  const int64_t wave = std::max(context.multiprocessors, 1) *
                       std::min(resident_blocks(context, kernel), kMostBlocks);
  const int64_t waves = std::clamp<int64_t>(tasks * key_tiles / (wave * kLongBlock), 1, 4);
  return std::max<int64_t>(1, std::min(waves * wave / tasks, key_tiles / kShortestBlock));
}

// The rows that share a KV head.
int64_t group_rows(const Block& block) {
  return block.q.shape.rows * std::min<int64_t>(block.heads.group, block.q.shape.heads);
}

const Variant<DecodeArguments>* choose_decode(Queue& queue, const Block& block) {
  if (needs_large_kernel(block)) {
    const bool is_short = group_rows(block) <= kShortLarge.tiling.queries;
    return choose(queue, {is_short ? &kShortLarge : &kLarge}, block);
  }
  if (is_fp8(block) || block.is_latent()) return choose(queue, kCompactDecode, block);
  return choose(queue, kDecode, block);
}

// The large kernel is launched as the decode kernel is, however many queries there are.
void enqueue_decode(Queue& queue, const Attend& attend) {
  const Block& block = attend.block;
  const auto* variant = choose_decode(queue, block);
  if (variant == nullptr) return;
  const auto& kernel = variant->kernels.of(block.q.dtype);
  const int64_t row_tiles = ceil_div(group_rows(block), variant->tiling.queries);
  const int64_t kv_heads = block.heads.kv_head(block.q.shape.heads - 1) + 1;
  const int64_t tasks = block.q.shape.batch * kv_heads * row_tiles;
  const int64_t splits = count_splits(queue.context(), kernel, tasks,
                                      ceil_div(block.key_rows(), variant->tiling.keys));
  in_splits(queue, attend, splits, [&](const Attend& aligned) {
    queue.launch(kernel, tasks * splits,
                 {aligned, static_cast<uint32_t>(row_tiles), static_cast<uint32_t>(kv_heads),
                  static_cast<uint32_t>(splits), queue.context().progress});
  });
}

// Whether the forward kernel would leave most of its tiles, or most of the chip, empty.
bool suits_decode(const Block& block, const Context& context) {
  const Shape& q = block.q.shape;
  const int64_t forward_blocks = q.batch * q.heads * ceil_div(q.rows, kForward128.tiling.queries);
  return q.rows <= 16 || group_rows(block) <= kDecode128.tiling.queries ||
         (4 * forward_blocks <= context.multiprocessors && block.key_rows() >= 16 * q.rows);
}

// A tensor map cannot describe a tensor without rows.
bool wgmma_is_able(const Block& block, const Context& context) {
  return context.wgmma != WgmmaUse::never && is_plain(block) && block.k.shape.rows > 0 &&
         larger_dim(block) <= kHopperForward128.tiling.dim;
}

// Aligns the inputs and measures their magnitudes, for a kernel that takes `tile_keys` at a time.
BackwardArguments prepare_backward(Queue& queue, const AttendBackward& backward, int tile_keys) {
  const Block& block = backward.block;
  BackwardArguments arguments{
      .backward = backward,
      .schedule = schedule_of(queue, block, ceil_div(block.k.shape.rows, tile_keys)),
      .progress = queue.context().progress};
  arguments.backward.block = in_chunks(queue, block);
  arguments.backward.dout = in_chunks(queue, backward.dout);
  if (block.q.dtype == DType::fp16) {
    arguments.magnitudes = enqueue_magnitudes(queue, arguments.backward);
  }
  return arguments;
}

}  // namespace

bool uses_wgmma_backward(const Block& block, const Context& context) {
  return wgmma_is_able(block, context) && block.q.shape.rows > 0;
}

bool uses_wgmma(const Block& block, const Context& context) {
  if (!wgmma_is_able(block, context)) return false;
  return context.wgmma == WgmmaUse::always ? block.q.shape.rows > 1 : !suits_decode(block, context);
}

void enqueue(Queue& queue, const Attend& attend) {
  if (attend.result.out.shape.elements() == 0) return;
  if (uses_wgmma(attend.block, queue.context())) {
    enqueue_wgmma_forward(queue, attend);
  } else if (needs_large_kernel(attend.block) || suits_decode(attend.block, queue.context())) {
    enqueue_decode(queue, attend);
  } else {
    enqueue_forward(queue, attend);
  }
}

void enqueue(Queue& queue, const AttendNaively& naively) {
  const Attend& attend = naively.attend;
  if (attend.prior.out.data != nullptr || attend.block.pages.table != nullptr) {
    queue.fail(cudaErrorNotSupported);
  }
  if (attend.result.out.shape.elements() == 0) return;
  in_splits(queue, attend, 1, [&](const Attend& aligned) { enqueue_naive(queue, aligned); });
}

void enqueue(Queue& queue, const AttendBackward& backward) {
  const Block& block = backward.block;
  if (block.pages.table != nullptr || is_fp8(block)) queue.fail(cudaErrorNotSupported);
  if (block.q.shape.elements() == 0 || block.k.shape.elements() == 0) return;
  if (uses_wgmma_backward(block, queue.context())) {
    enqueue_hopper(queue, prepare_backward(queue, backward, kHopperBackward128.tiling.keys));
    return;
  }
  const auto* variant = choose(queue, kBackward, block);
  if (variant == nullptr) return;
  const BackwardArguments arguments = prepare_backward(queue, backward, variant->tiling.keys);
  queue.launch(variant->kernels.of(block.q.dtype), arguments.schedule.blocks(), arguments);
}

}  // namespace ringbench::cuda
