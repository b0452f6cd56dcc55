#include "tests/gpusim/tests/calibration_hopper.hpp"

// clang-format off: CuTe's other headers need this one first
#include <cute/tensor.hpp>
// clang-format on
#include <cutlass/arch/barrier.h>
#include <cutlass/arch/reg_reconfig.h>

#include "kernels/cuda/hopper/tile.cuh"

namespace gpusim {
namespace {

using namespace cute;
using Barrier = cutlass::arch::ClusterTransactionBarrier;
using Side = Int<kHopperTile>;
using Bits = bfloat16_t;  // copies do not care which 16-bit type it is

constexpr int kGroupThreads = 128;
constexpr int kTileElements = kHopperTile * kHopperTile;
constexpr int kSharedBytes = 3 * kTileElements * sizeof(Bits) + sizeof(Barrier);

// [row, column] of a tile, and [column, row] of the same bytes.
using RowMajor = decltype(tile_to_shape(GMMA::Layout_K_SW128_Atom<Bits>(), Shape<Side, Side>()));
using Transposed = decltype(tile_to_shape(GMMA::Layout_MN_SW128_Atom<Bits>(), Shape<Side, Side>(),
                                          Step<_2, _1>()));

template <class Layout>
__device__ auto tile(int index) {
  Bits* tiles = reinterpret_cast<Bits*>(ringbench::cuda::swizzled_memory());
  return make_tensor(make_smem_ptr(tiles + index * kTileElements), Layout());
}

// [row, column, head, batch]
__host__ __device__ auto source_of(const HopperGemms& g) {
  return make_tensor(make_gmem_ptr(reinterpret_cast<const Bits*>(g.source)),
                     make_shape(g.rows, g.columns, 3, 1),
                     make_stride(3 * g.columns, _1(), g.columns, 3 * g.columns * g.rows));
}

auto tma_of(const HopperGemms& gemms) {
  return make_tma_atom(SM90_TMA_LOAD(), source_of(gemms), RowMajor(), Shape<Side, Side>());
}
using Tma = decltype(tma_of({}));

__device__ void load_by_tma(const HopperGemms& gemms, const Tma& tma, Barrier& full) {
  prefetch_tma_descriptor(tma.get_tma_descriptor());
  const auto corners = tma.get_tma_tensor(shape(source_of(gemms)));
  for (int head = 0; head < 3; ++head) {
    const auto rows = domain_offset(make_coord(gemms.first_row, 0), corners(_, _, head, 0));
    const auto from = make_tensor(rows.data(), Shape<Side, Side>(), rows.stride());
    auto [boxes, targets] =
        tma_partition(tma, group_modes<0, 2>(tile<RowMajor>(head)), group_modes<0, 2>(from));
    full.arrive_and_expect_tx(kTileElements * sizeof(Bits));
    copy(tma.with(reinterpret_cast<uint64_t&>(full)), boxes, targets);
  }
}

__device__ void load_by_stores(const HopperGemms& gemms) {
  for (int i = threadIdx.x; i < 3 * kTileElements; i += kGroupThreads) {
    const int head = i / kTileElements;
    const int row = i / kHopperTile % kHopperTile;
    const int column = i % kHopperTile;
    const int from = gemms.first_row + row;
    const bool real = from >= 0 && from < gemms.rows && column < gemms.columns;
    tile<RowMajor>(head)(row, column) =
        real ? source_of(gemms)(from, column, head, 0) : Bits::bitcast(0);
  }
  cutlass::arch::fence_view_async_shared();
}

// The part of a tile that one wgmma reads.
template <GMMA::Major kMajor, int kExtent>
__device__ uint64_t descriptor(const HopperGemms& gemms, int index, int part, int step) {
  constexpr bool kDown = kMajor == GMMA::Major::MN;
  const auto whole = tile<std::conditional_t<kDown, Transposed, RowMajor>>(index);
  const uint64_t proven = GMMA::make_gmma_desc<kMajor>(
      local_tile(whole, Shape<Int<kExtent>, _16>(), make_coord(part, step)));

  using Own = ringbench::cuda::BoxTile<kDown ? kExtent : kHopperTile>;
  const Own own = Own{index * kTileElements * 2U / Own::kUnit}.from_row(part * kExtent);
  if (proven != own.template descriptor<kDown>(kDown ? 16 * step : 0, kDown ? 0 : 16 * step)) {
    atomicAdd(gemms.differing_descriptors, 1);
  }
  return proven;
}

// issue(step, fma) hands fma its factors. The atom's layouts number elements with m fastest.
template <class Atom, class Issue, int... kSum>
__device__ void multiply(float* result, Issue issue, std::integer_sequence<int, kSum...> /*sums*/) {
  constexpr int kSums = sizeof...(kSum);
  float sums[kSums] = {(kSum + 1.0F)...};  // which the first step must drop
  for (int step = 0; step < kHopperTile / 16; ++step) {
    issue(step, [&](auto... factors) {
      for (float& sum : sums) warpgroup_fence_operand(sum);
      warpgroup_arrive();
      Atom::fma(factors..., sums[kSum]..., step == 0 ? GMMA::ScaleOut::Zero : GMMA::ScaleOut::One);
    });
    warpgroup_commit_batch();
    warpgroup_wait<0>();
  }
  for (float& sum : sums) warpgroup_fence_operand(sum);
  for (int i = 0; i < kSums; ++i) {
    const int at = typename MMA_Traits<Atom>::CLayout()(int(threadIdx.x % kGroupThreads), i);
    result[at % kHopperRows * 2 * kSums + at / kHopperRows] = sums[i];
  }
}

template <class FromShared, class FromRegisters, int kWidth>
__device__ void consume(const HopperGemms& gemms) {
  const auto from_shared = [&](int step, auto fma) {
    fma(descriptor<GMMA::Major::K, kHopperRows>(gemms, 0, 1, step),
        descriptor<GMMA::Major::K, kHopperTile>(gemms, 1, 0, step));
  };
  multiply<FromShared>(gemms.a_by_b, from_shared, std::make_integer_sequence<int, kHopperRows>());

  const auto from_registers = [&](int step, auto fma) {
    uint32_t a[4] = {};
    for (int i = 0; i < 8; ++i) {
      const int at =
          typename MMA_Traits<FromRegisters>::ALayout()(int(threadIdx.x % kGroupThreads), i);
      const Bits element =
          tile<RowMajor>(0)(kHopperRows + at % kHopperRows, 16 * step + at / kHopperRows);
      a[i / 2] |= uint32_t{element.raw()} << i % 2 * 16;
    }
    for (uint32_t& word : a) warpgroup_fence_operand(word);
    fma(a[0], a[1], a[2], a[3], descriptor<GMMA::Major::MN, kWidth>(gemms, 2, 0, step));
  };
  multiply<FromRegisters>(gemms.a_by_v, from_registers,
                          std::make_integer_sequence<int, kWidth / 2>());
}

template <class FromShared, class FromRegisters, int kWidth>
__global__ void __launch_bounds__(2 * kGroupThreads, 1)
    run_gemms(const HopperGemms gemms, const __grid_constant__ Tma tma) {
  Barrier& full = *reinterpret_cast<Barrier*>(ringbench::cuda::swizzled_memory() + kSharedBytes -
                                              sizeof(Barrier));
  const cutlass::arch::NamedBarrier stored(2 * kGroupThreads, 0);
  const bool leads = threadIdx.x < 32 && elect_one_sync() != 0;
  if (leads) full.init(3);
  cutlass::arch::fence_barrier_init();
  __syncthreads();

  if (threadIdx.x < kGroupThreads) {
    cutlass::arch::warpgroup_reg_dealloc<40>();
    if (gemms.by_tma && leads) load_by_tma(gemms, tma, full);
    if (gemms.by_tma) return;
    load_by_stores(gemms);
    stored.arrive();
  } else {
    cutlass::arch::warpgroup_reg_alloc<256>();
    gemms.by_tma ? full.wait(0) : stored.sync();
    consume<FromShared, FromRegisters, kWidth>(gemms);
  }
}

void launch(void (*kernel)(HopperGemms, Tma), const HopperGemms& gemms) {
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kSharedBytes);
  kernel<<<1, 2 * kGroupThreads, kSharedBytes>>>(gemms, tma_of(gemms));
}

constexpr auto kAlong = GMMA::Major::K;
constexpr auto kDown = GMMA::Major::MN;

}  // namespace

void launch_bf16_gemms_of_width_128(const HopperGemms& gemms) {
  launch(run_gemms<SM90_64x128x16_F32BF16BF16_SS<kAlong, kAlong>,
                   SM90_64x128x16_F32BF16BF16_RS<kAlong, kDown>, 128>,
         gemms);
}

void launch_fp16_gemms_of_width_64(const HopperGemms& gemms) {
  launch(run_gemms<SM90_64x128x16_F32F16F16_SS<kAlong, kAlong>,
                   SM90_64x64x16_F32F16F16_RS<kAlong, kDown>, 64>,
         gemms);
}

}  // namespace gpusim
