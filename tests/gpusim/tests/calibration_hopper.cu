#include "tests/gpusim/tests/calibration_hopper.hpp"

// clang-format off: CuTe's other headers need this one first
#include <cute/tensor.hpp>
// clang-format on
#include <cutlass/arch/barrier.h>
#include <cutlass/arch/reg_reconfig.h>

#include <cute/arch/mma_sm90_gmma_ext.hpp>  // m64n80k16

#include "kernels/cuda/hopper/tile.cuh"

namespace gpusim {
namespace {

using namespace cute;
using Barrier = cutlass::arch::ClusterTransactionBarrier;
using Bits = bfloat16_t;  // copies do not care which 16-bit type it is

constexpr int kGroupThreads = 128;

constexpr GMMA::Major major_of(bool transposed) {
  return transposed ? GMMA::Major::MN : GMMA::Major::K;
}

// [row, column, head, batch]
__host__ __device__ auto source_of(const HopperGemms& g) {
  return make_tensor(make_gmem_ptr(reinterpret_cast<const Bits*>(g.source)),
                     make_shape(g.rows, g.columns, 2, 1),
                     make_stride(2 * g.columns, _1(), g.columns, 2 * g.columns * g.rows));
}

// The two tiles in shared memory, and the mbarrier after them.
template <int kRows>
struct Tiles {
  using Sides = Shape<Int<kRows>, Int<kTileColumns>>;
  using RowMajor = decltype(tile_to_shape(GMMA::Layout_K_SW128_Atom<Bits>(), Sides()));
  using Transposed = decltype(tile_to_shape(
      GMMA::Layout_MN_SW128_Atom<Bits>(), Shape<Int<kTileColumns>, Int<kRows>>(), Step<_2, _1>()));

  static constexpr int kElements = kRows * kTileColumns;
  static constexpr int kTileBytes = kElements * sizeof(Bits);
  static constexpr int kSharedBytes = 2 * kTileBytes + sizeof(Barrier);

  // [row, column], or [column, row] of the same bytes.
  template <bool kTransposed = false>
  static __device__ auto tile(int index) {
    Bits* tiles = reinterpret_cast<Bits*>(ringbench::cuda::swizzled_memory());
    return make_tensor(make_smem_ptr(tiles + index * kElements),
                       std::conditional_t<kTransposed, Transposed, RowMajor>());
  }

  static __device__ Barrier& full() {
    return *reinterpret_cast<Barrier*>(ringbench::cuda::swizzled_memory() + 2 * kTileBytes);
  }

  static auto tma_of(const HopperGemms& gemms) {
    return make_tma_atom(SM90_TMA_LOAD(), source_of(gemms), RowMajor(), Sides());
  }

  template <class Tma>
  static __device__ void load_by_tma(const HopperGemms& gemms, const Tma& tma) {
    prefetch_tma_descriptor(tma.get_tma_descriptor());
    const auto corners = tma.get_tma_tensor(shape(source_of(gemms)));
    for (int head = 0; head < 2; ++head) {
      const auto rows = domain_offset(make_coord(gemms.first_row, 0), corners(_, _, head, 0));
      const auto from = make_tensor(rows.data(), Sides(), rows.stride());
      auto [boxes, targets] =
          tma_partition(tma, group_modes<0, 2>(tile(head)), group_modes<0, 2>(from));
      full().arrive_and_expect_tx(kTileBytes);
      copy(tma.with(reinterpret_cast<uint64_t&>(full())), boxes, targets);
    }
  }

  static __device__ void load_by_stores(const HopperGemms& gemms) {
    for (int i = threadIdx.x; i < 2 * kElements; i += kGroupThreads) {
      const int head = i / kElements;
      const int row = i / kTileColumns % kRows;
      const int column = i % kTileColumns;
      const int from = gemms.first_row + row;
      const bool real = from >= 0 && from < gemms.rows && column < gemms.columns;
      tile(head)(row, column) = real ? source_of(gemms)(from, column, head, 0) : Bits::bitcast(0);
      const char* own =
          ringbench::cuda::swizzled_memory() + own_tile(head).offset(row, column / 8 * 8);
      if (reinterpret_cast<const Bits*>(own) + column % 8 != &tile(head)(row, column)) {
        atomicAdd(gemms.differences, 1);
      }
    }
    cutlass::arch::fence_view_async_shared();
  }

  static __device__ auto own_tile(int index) {
    using Own = ringbench::cuda::BoxTile<kTileColumns, kRows>;
    return Own{static_cast<uint32_t>(index * kTileBytes / Own::kUnit)};
  }

  // The kernels' own descriptor. They take a single box of a transposed factor as a tile in itself.
  template <bool kTransposed, int kExtent>
  static __device__ uint64_t own_descriptor(int index, int first, int k) {
    if constexpr (!kTransposed) {
      return own_tile(index).from_row(first).template descriptor<false>(0, k);
    } else if constexpr (kExtent == kTileColumns) {
      return own_tile(index).template descriptor<true>(k, 0);
    } else {
      return own_tile(index).box(first / kExtent).template descriptor<true>(k, 0);
    }
  }

  // Of the part that one wgmma reads: kExtent values of m or n from `first` on, and 16 of k.
  template <bool kTransposed, int kExtent>
  static __device__ uint64_t descriptor(const HopperGemms& gemms, int index, int first, int k) {
    const uint64_t proven = GMMA::make_gmma_desc<major_of(kTransposed)>(local_tile(
        tile<kTransposed>(index), Shape<Int<kExtent>, _16>(), make_coord(first / kExtent, k / 16)));
    if (proven != own_descriptor<kTransposed, kExtent>(index, first, k)) {
      atomicAdd(gemms.differences, 1);
    }
    return proven;
  }
};

// CuTe's selectors offer a width of 80 only with a thousand other atoms, which are slow to compile.
template <class Element, int kForm>
__device__ auto select_atom() {
  constexpr ProductForm kIt = kProductForms[kForm];
  constexpr GMMA::Major kA = major_of(kIt.left_transposed());
  constexpr GMMA::Major kB = major_of(kIt.right_transposed);
  constexpr bool kFp16 = std::is_same_v<Element, half_t>;
  using Sides = Shape<_64, Int<kIt.width>, _16>;
  if constexpr (kIt.width == 80 && kIt.left == Left::registers) {
    return std::conditional_t<kFp16, GMMA::MMA_64x80x16_F32F16F16_RS<kA, kB>,
                              GMMA::MMA_64x80x16_F32BF16BF16_RS<kA, kB>>();
  } else if constexpr (kIt.width == 80) {
    return std::conditional_t<kFp16, GMMA::MMA_64x80x16_F32F16F16_SS<kA, kB>,
                              GMMA::MMA_64x80x16_F32BF16BF16_SS<kA, kB>>();
  } else if constexpr (kIt.left == Left::registers) {
    return GMMA::rs_op_selector<Element, Element, float, Sides, kA, kB>();
  } else {
    return GMMA::ss_op_selector<Element, Element, float, Sides, kA, kB>();
  }
}

// CuTe's layouts of registers number the elements with m fastest.
template <int kRows, int kForm, int... kSum>
__device__ void multiply(const HopperGemms& gemms, std::integer_sequence<int, kSum...> /*sums*/) {
  using Shared = Tiles<kRows>;
  constexpr ProductForm kIt = kProductForms[kForm];
  const int thread = static_cast<int>(threadIdx.x % kGroupThreads);
  float sums[] = {(kSum + 1.0F)...};  // which the first step must drop
  const auto fma = [&](int k, auto... factors) {
    const auto keep = k == 0 ? GMMA::ScaleOut::Zero : GMMA::ScaleOut::One;
    const auto by = [&](auto atom) {
      (warpgroup_fence_operand(sums[kSum]), ...);
      warpgroup_arrive();
      atom.fma(factors..., sums[kSum]..., keep);
      warpgroup_commit_batch();
      warpgroup_wait<0>();
      (warpgroup_fence_operand(sums[kSum]), ...);
    };
    gemms.fp16 ? by(select_atom<half_t, kForm>()) : by(select_atom<bfloat16_t, kForm>());
  };
#pragma unroll 1
  for (int k = 0; k < kIt.depth(kRows); k += 16) {
    const uint64_t b = Shared::template descriptor<kIt.right_transposed, kIt.width>(
        gemms, 1, kIt.first_n(kRows), k);
    if constexpr (kIt.left == Left::registers) {
      uint32_t a[4] = {};
      for (int i = 0; i < 8; ++i) {
        const int at = GMMA::ALayout_64x16()(thread, i);
        const Bits element =
            Shared::tile(0)(kIt.first_m(kRows) + at % kProductRows, k + at / kProductRows);
        a[i / 2] |= uint32_t{element.raw()} << i % 2 * 16;
      }
      for (uint32_t& word : a) warpgroup_fence_operand(word);
      fma(k, a[0], a[1], a[2], a[3], b);
    } else {
      const uint64_t a = Shared::template descriptor<kIt.left_transposed(), kProductRows>(
          gemms, 0, kIt.first_m(kRows), k);
      fma(k, a, b);
    }
  }
  const float results[] = {sums[kSum]...};
#pragma unroll 1
  for (int i = 0; i < kIt.width / 2; ++i) {
    const int at = GMMA::CLayout_64xN<kIt.width>()(thread, i);
    gemms.sums[(kForm * kProductRows + at % kProductRows) * kTileColumns + at / kProductRows] =
        results[i];
  }
}

template <int kRows, int kForm = 0>
__device__ void multiply_in_every_form(const HopperGemms& gemms) {
  if constexpr (kForm < kProductForms.size()) {
    constexpr ProductForm kIt = kProductForms[kForm];
    if constexpr (kIt.suits(kRows)) {
      multiply<kRows, kForm>(gemms, std::make_integer_sequence<int, kIt.width / 2>());
    }
    multiply_in_every_form<kRows, kForm + 1>(gemms);
  }
}

template <int kRows, class Tma>
__global__ void __launch_bounds__(2 * kGroupThreads, 1)
    run_gemms(const HopperGemms gemms, const __grid_constant__ Tma tma) {
  using Shared = Tiles<kRows>;
  const cutlass::arch::NamedBarrier stored(2 * kGroupThreads, 0);
  const bool leads = threadIdx.x < 32 && elect_one_sync() != 0;
  if (leads) Shared::full().init(2);
  cutlass::arch::fence_barrier_init();
  __syncthreads();

  if (threadIdx.x < kGroupThreads) {
    cutlass::arch::warpgroup_reg_dealloc<40>();
    if (gemms.by_tma && leads) Shared::load_by_tma(gemms, tma);
    if (gemms.by_tma) return;
    Shared::load_by_stores(gemms);
    stored.arrive();
  } else {
    cutlass::arch::warpgroup_reg_alloc<256>();
    gemms.by_tma ? Shared::full().wait(0) : stored.sync();
    multiply_in_every_form<kRows>(gemms);
  }
}

}  // namespace

template <int kTileRows>
void launch_hopper_gemms(const HopperGemms& gemms) {
  constexpr int kSharedBytes = Tiles<kTileRows>::kSharedBytes;
  auto tma = Tiles<kTileRows>::tma_of(gemms);
  const auto kernel = run_gemms<kTileRows, decltype(tma)>;
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kSharedBytes);
  kernel<<<1, 2 * kGroupThreads, kSharedBytes>>>(gemms, tma);
}

template void launch_hopper_gemms<64>(const HopperGemms&);
template void launch_hopper_gemms<80>(const HopperGemms&);
template void launch_hopper_gemms<128>(const HopperGemms&);

}  // namespace gpusim
