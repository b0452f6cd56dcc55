// Every instruction here is a CuTe atom and every index comes from an atom's own layouts. CuTe's
// tensor algorithms would work out the same indices, and take four times as long to compile.
#include "tests/gpusim/tests/calibration_gemms.hpp"

#include <cute/arch/copy_sm80.hpp>
#include <cute/atom/copy_traits_sm75.hpp>
#include <cute/atom/mma_traits_sm80.hpp>
#include <cute/swizzle.hpp>

namespace gpusim {
namespace {

using cute::uint128_t;

constexpr int kThreads = 128;  // a warp takes 16 rows of the tile
constexpr int kChunk = 8;      // elements in 16 bytes

// 64 lines of 128 bytes, swizzled.
struct alignas(128) Tile {
  uint16_t elements[kGemmTile * kGemmTile];

  __device__ uint128_t& chunk(int line, int column) {
    const int offset = cute::Swizzle<3, 3, 3>::apply(line * kGemmTile + column);
    return reinterpret_cast<uint128_t&>(elements[offset]);
  }
};

__device__ void fetch(Tile& tile, const uint16_t* corner, int stride, int real_lines) {
  for (int i = threadIdx.x * kChunk; i < kGemmTile * kGemmTile; i += kThreads * kChunk) {
    const int line = i / kGemmTile;
    const int column = i % kGemmTile;
    const auto& source = reinterpret_cast<const uint128_t&>(corner[line * stride + column]);
    cute::SM80_CP_ASYNC_CACHEGLOBAL_ZFILL<uint128_t>::copy(source, tile.chunk(line, column),
                                                           line < real_lines);
  }
}

// One of the 16-bit values in a thread's registers.
struct Holder {
  int thread;
  int value;
};

// Who ends up with the first element of the row whose address this lane gives to ldmatrix.
template <class Load>
__device__ Holder holder_of_row(int lane) {
  using Traits = cute::Copy_Traits<Load>;
  const int bit = typename Traits::SrcLayout()(lane, 0);
  const int thread_and_bit = cute::right_inverse(typename Traits::DstLayout())(bit);
  return {thread_and_bit % 32, thread_and_bit / 32 / 16};
}

// The mma's layouts map a holder to an element, numbered with m or n varying fastest. One ldmatrix
// fetches B for two products side by side.
template <class Mma, bool kTransposed>
__device__ void multiply_tiles(Tile& a, Tile& b, float (&sums)[8][4]) {
  using Traits = cute::MMA_Traits<Mma>;
  using LoadA = cute::SM75_U32x4_LDSM_N;
  using LoadB = std::conditional_t<kTransposed, cute::SM75_U16x8_LDSM_T, LoadA>;
  const Holder of_a = holder_of_row<LoadA>(threadIdx.x % 32);
  const Holder of_b = holder_of_row<LoadB>(threadIdx.x % 32);
  const int in_a = typename Traits::ALayout()(of_a.thread, of_a.value);
  const int in_b = typename Traits::BLayout()(of_b.thread, of_b.value % 4);
  for (int k = 0; k < kGemmTile; k += 16) {
    uint32_t x[4];
    LoadA::copy(a.chunk(threadIdx.x / 32 * 16 + in_a % 16, k + in_a / 16), x[0], x[1], x[2], x[3]);
    for (int pair = 0; pair < 4; ++pair) {
      const int b_n = 16 * pair + of_b.value / 4 * 8 + in_b % 8;
      const int b_k = k + in_b / 8;
      uint32_t y[4];
      LoadB::copy(kTransposed ? b.chunk(b_k, b_n) : b.chunk(b_n, b_k), y[0], y[1], y[2], y[3]);
      for (int side = 0; side < 2; ++side) {
        float* d = sums[2 * pair + side];
        Mma::fma(d[0], d[1], d[2], d[3], x[0], x[1], x[2], x[3], y[2 * side], y[2 * side + 1], d[0],
                 d[1], d[2], d[3]);
      }
    }
  }
}

template <class Mma>
__device__ void store(float* corner, int stride, const float (&sums)[8][4]) {
  for (int i = 0; i < 8 * 4; ++i) {
    const int in_c = typename cute::MMA_Traits<Mma>::CLayout()(int(threadIdx.x % 32), i % 4);
    corner[(threadIdx.x / 32 * 16 + in_c % 16) * stride + i / 4 * 8 + in_c / 16] =
        sums[i / 4][i % 4];
  }
}

// Two stages: the next tiles are in flight while these are multiplied.
template <class Mma, bool kTransposed>
__global__ void __launch_bounds__(kThreads) multiply(const Gemm gemm) {
  __shared__ Tile a[2];
  __shared__ Tile b[2];
  const int m = blockIdx.x * kGemmTile;
  const int n = blockIdx.y * kGemmTile;
  const auto prefetch = [&](int step) {
    if (const int k = step * kGemmTile; k < gemm.k) {
      const uint16_t* b_corner = gemm.b + (kTransposed ? k * gemm.n + n : n * gemm.k + k);
      fetch(a[step % 2], gemm.a + m * gemm.k + k, gemm.k, gemm.real_rows - m);
      fetch(b[step % 2], b_corner, kTransposed ? gemm.n : gemm.k, kGemmTile);
    }
    cute::cp_async_fence();
  };

  float sums[8][4] = {};
  prefetch(0);
  for (int step = 0; step < gemm.k / kGemmTile; ++step) {
    prefetch(step + 1);
    cute::cp_async_wait<1>();
    __syncthreads();
    multiply_tiles<Mma, kTransposed>(a[step % 2], b[step % 2], sums);
    __syncthreads();
  }
  store<Mma>(gemm.c + m * gemm.n + n, gemm.n, sums);
}

dim3 grid_for(const Gemm& gemm) { return dim3(gemm.m / kGemmTile, gemm.n / kGemmTile); }

}  // namespace

void launch_bf16_gemm(const Gemm& gemm) {
  multiply<cute::SM80_16x8x16_F32BF16BF16F32_TN, false><<<grid_for(gemm), kThreads>>>(gemm);
}

void launch_fp16_gemm(const Gemm& gemm) {
  multiply<cute::SM80_16x8x16_F32F16F16F32_TN, true><<<grid_for(gemm), kThreads>>>(gemm);
}

}  // namespace gpusim
