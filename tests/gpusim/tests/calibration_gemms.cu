#include "tests/gpusim/tests/calibration_gemms.hpp"

#include <cute/tensor.hpp>

namespace gpusim {
namespace {

using namespace cute;

constexpr int kThreads = 128;
using Tile = Int<kGemmTile>;

// A tile of one operand, indexed (row, k), by the mode that is contiguous in memory.
struct AlongK {
  using Order = LayoutRight;
  using Threads = Layout<Shape<_16, _8>, Stride<_8, _1>>;
  using Values = Layout<Shape<_1, _8>>;
  using Load = SM75_U32x4_LDSM_N;
};

struct AlongRows {
  using Order = LayoutLeft;
  using Threads = Layout<Shape<_8, _16>>;
  using Values = Layout<Shape<_8, _1>>;
  using Load = SM75_U16x8_LDSM_T;
};

template <class Major, class Element>
__device__ auto shared_tile(Element* storage) {
  const auto plain = make_layout(Shape<Tile, Tile>(), typename Major::Order());
  return make_tensor(make_smem_ptr(storage), composition(Swizzle<3, 3, 3>(), plain));
}

template <class Major, class Element>
__device__ auto global_tiles(const uint16_t* data, int rows, int k, int tile) {
  const auto layout = make_layout(make_shape(rows, k), typename Major::Order());
  const auto whole = make_tensor(make_gmem_ptr(reinterpret_cast<const Element*>(data)), layout);
  return local_tile(whole, Shape<Tile, Tile>(), make_coord(tile, _));
}

template <class Major, class Global, class Shared>
__device__ void fetch(const Global& from, Shared to, int real_rows) {
  using Atom = Copy_Atom<SM80_CP_ASYNC_CACHEGLOBAL_ZFILL<uint128_t>, typename Shared::value_type>;
  const auto copier = make_tiled_copy(Atom(), typename Major::Threads(), typename Major::Values());
  const auto mine = copier.get_slice(threadIdx.x);
  const auto places = mine.partition_S(make_identity_tensor(shape(to)));
  const auto sources = mine.partition_S(from);
  auto targets = mine.partition_D(to);
  for (int i = 0; i < size<1>(sources); ++i) {
    for (int j = 0; j < size<2>(sources); ++j) {
      copy(Atom().with(get<0>(places(0, i, j)) < real_rows), sources(_, i, j), targets(_, i, j));
    }
  }
}

template <class Copier, class Shared, class Fragment>
__device__ void load(const Copier& copier, const Shared& from, Fragment& to) {
  const auto mine = copier.get_slice(threadIdx.x);
  copy(copier, mine.partition_S(from), mine.retile_D(to));
}

// Two stages: the next tiles are in flight while these are multiplied.
template <class Element, class Instruction, class MajorOfB>
__global__ void __launch_bounds__(kThreads) multiply(const Gemm problem) {
  __shared__ __align__(128) Element storage[2][2][kGemmTile * kGemmTile];
  const auto a = global_tiles<AlongK, Element>(problem.a, problem.m, problem.k, blockIdx.x);
  const auto b = global_tiles<MajorOfB, Element>(problem.b, problem.n, problem.k, blockIdx.y);
  const auto a_stage = [&](int step) { return shared_tile<AlongK>(storage[step % 2][0]); };
  const auto b_stage = [&](int step) { return shared_tile<MajorOfB>(storage[step % 2][1]); };
  const auto all_of_c =
      make_tensor(make_gmem_ptr(problem.c), make_shape(problem.m, problem.n), LayoutRight());
  const auto c = local_tile(all_of_c, Shape<Tile, Tile>(), make_coord(blockIdx.x, blockIdx.y));

  const auto mma =
      make_tiled_mma(Instruction(), Layout<Shape<_2, _2>>(), cute::Tile<_32, _32, _16>());
  const auto mine = mma.get_slice(threadIdx.x);
  auto a_fragment = mine.partition_fragment_A(a_stage(0));
  auto b_fragment = mine.partition_fragment_B(b_stage(0));
  auto sums = mine.partition_fragment_C(c);
  clear(sums);

  const int steps = problem.k / kGemmTile;
  for (int step = -1; step < steps; ++step) {
    if (step + 1 < steps) {
      const int real_rows = problem.real_rows - static_cast<int>(blockIdx.x) * kGemmTile;
      fetch<AlongK>(a(_, _, step + 1), a_stage(step + 1), real_rows);
      fetch<MajorOfB>(b(_, _, step + 1), b_stage(step + 1), kGemmTile);
    }
    cp_async_fence();
    if (step < 0) continue;
    cp_async_wait<1>();
    __syncthreads();
    load(make_tiled_copy_A(Copy_Atom<AlongK::Load, Element>(), mma), a_stage(step), a_fragment);
    load(make_tiled_copy_B(Copy_Atom<typename MajorOfB::Load, Element>(), mma), b_stage(step),
         b_fragment);
    gemm(mma, a_fragment, b_fragment, sums);
    __syncthreads();
  }
  auto results = mine.partition_C(c);
  for (int i = 0; i < size(sums); ++i) results(i) = sums(i);
}

dim3 grid_for(const Gemm& gemm) { return dim3(gemm.m / kGemmTile, gemm.n / kGemmTile); }

}  // namespace

void launch_bf16_gemm(const Gemm& gemm) {
  multiply<bfloat16_t, SM80_16x8x16_F32BF16BF16F32_TN, AlongK><<<grid_for(gemm), kThreads>>>(gemm);
}

void launch_fp16_gemm(const Gemm& gemm) {
  multiply<half_t, SM80_16x8x16_F32F16F16F32_TN, AlongRows><<<grid_for(gemm), kThreads>>>(gemm);
}

}  // namespace gpusim
