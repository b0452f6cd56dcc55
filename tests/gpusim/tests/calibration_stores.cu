#include "tests/gpusim/tests/calibration_stores.hpp"

// clang-format off: CuTe's other headers need this one first
#include <cute/tensor.hpp>
// clang-format on
#include <cutlass/arch/barrier.h>

namespace gpusim {
namespace {

using namespace cute;
using Bits = bfloat16_t;  // copies do not care which 16-bit type it is
using Sides = Shape<Int<kStoredRows>, Int<kStoredColumns>>;

constexpr int kThreads = 128;
constexpr int kElements = kStoredRows * kStoredColumns;

template <class T>
__device__ T* shared_memory() {
  extern __shared__ __align__(1024) char memory[];
  return reinterpret_cast<T*>(memory);
}

template <class Store, class LayoutAtom>
__global__ void through_stmatrix(const Bits* in, Bits* out) {
  const auto tile =
      make_tensor(make_smem_ptr(shared_memory<Bits>()), tile_to_shape(LayoutAtom(), Sides()));
  const auto mma = make_tiled_mma(SM90_64x128x16_F32BF16BF16_SS<GMMA::Major::K, GMMA::Major::K>());
  const auto own = mma.get_slice(threadIdx.x)
                       .partition_C(make_tensor(make_gmem_ptr(in), Sides(), LayoutRight()));
  auto registers = make_tensor<Bits>(shape(own));
  for (int i = 0; i < size(own); ++i) registers(i) = own(i);

  const auto store = make_tiled_copy_C(Copy_Atom<Store, Bits>(), mma);
  const auto slice = store.get_slice(threadIdx.x);
  copy(store, slice.retile_S(registers),
       slice.partition_D(as_position_independent_swizzle_tensor(tile)));
  __syncthreads();
  for (int i = threadIdx.x; i < kElements; i += kThreads) {
    out[i] = tile(i / kStoredColumns, i % kStoredColumns);
  }
}

// The tile goes in parts of kRows rows. The threads that fill a part meet, and one of them sends
// it.
template <int kRows, class Element>
struct Parts {
  using Part = Shape<Int<kRows>, Int<kStoredColumns>>;
  using PartLayout = decltype(tile_to_shape(GMMA::Layout_K_SW128_Atom<Element>(), Part()));
  static constexpr int kPartThreads = kThreads * kRows / kStoredRows;
  static constexpr int kPartElements = kRows * kStoredColumns;

  template <class Tma, class Corners>
  static __device__ void send(const Element* tile, const Tma& tma, Corners corners, int first_row) {
    const int index = threadIdx.x / kPartThreads;
    const auto part =
        make_tensor(make_smem_ptr(shared_memory<Element>() + index * kPartElements), PartLayout());
    for (int i = threadIdx.x % kPartThreads; i < kPartElements; i += kPartThreads) {
      part(i / kStoredColumns, i % kStoredColumns) = tile[index * kPartElements + i];
    }
    tma_store_fence();
    cutlass::arch::NamedBarrier::sync(kPartThreads, index);
    if (threadIdx.x % kPartThreads != 0) return;
    const auto rows = domain_offset(make_coord(first_row + index * kRows, 0), corners);
    const auto slice = tma.get_slice(_0());
    copy(tma, slice.partition_S(part),
         slice.partition_D(make_tensor(rows.data(), Part(), rows.stride())));
    tma_store_arrive();
    tma_store_wait<0>();
  }
};

template <int kRows, class Element, class Tma, class Extents>
__global__ void store_by_tma(const Element* tile, const __grid_constant__ Tma tma, Extents extents,
                             int first_row) {
  const auto head = append<decltype(rank(extents))::value>(make_coord(_, _, 1, 1), 0);
  Parts<kRows, Element>::send(tile, tma, tma.get_tma_tensor(extents)(head), first_row);
}

// The tensor's modes are row, column, head and batch, and any further one has a single index.
template <class Operation, int kDims, int kRows, class Element, class T>
void launch_tile_store(const TileStore<T>& store) {
  const int batch_stride = 2 * store.columns * store.rows;
  const auto extents = append<kDims>(make_shape(store.rows, store.columns, 2, 2), 1);
  const auto strides = append<kDims>(
      make_stride(2 * store.columns, _1(), store.columns, batch_stride), 2 * batch_stride);
  const auto tensor =
      make_tensor(make_gmem_ptr(reinterpret_cast<Element*>(store.tensor)), extents, strides);
  const auto tma = make_tma_copy(Operation(), tensor, typename Parts<kRows, Element>::PartLayout());
  store_by_tma<kRows><<<1, kThreads, kElements * sizeof(T)>>>(
      reinterpret_cast<const Element*>(store.tile), tma, extents, store.first_row);
}

__global__ void load_in_bulk(const float* in, float* out, int count) {
  float* values = shared_memory<float>();
  auto& full = *reinterpret_cast<cutlass::arch::ClusterTransactionBarrier*>(values + count);
  if (threadIdx.x == 0) full.init(2);
  cutlass::arch::fence_barrier_init();
  __syncthreads();
  const dim3 place = block_id_in_cluster();
  full.arrive(place.x + place.y + place.z, threadIdx.x == kThreads - 1);
  full.arrive_and_expect_tx(count * sizeof(float), block_rank_in_cluster(), threadIdx.x == 0);
  if (threadIdx.x == 0) {
    SM90_BULK_COPY_G2S::copy(in, reinterpret_cast<uint64_t*>(&full), values, count * sizeof(float));
  }
  full.wait(0);
  for (int i = threadIdx.x; i < count; i += kThreads) out[i] = values[i];
}

__global__ void store_in_bulk(const float* in, float* out, int count) {
  float* values = shared_memory<float>();
  for (int i = threadIdx.x; i < count; i += kThreads) values[i] = in[i];
  tma_store_fence();
  __syncthreads();
  if (threadIdx.x != 0) return;
  SM90_BULK_COPY_S2G::copy(values, out, count * sizeof(float));
  tma_store_arrive();
  tma_store_wait<0>();
}

}  // namespace

void launch_stmatrix(const uint16_t* in, uint16_t* out, bool transposed) {
  const auto kernel = transposed
                          ? through_stmatrix<SM90_U16x8_STSM_T, GMMA::Layout_MN_SW128_Atom<Bits>>
                          : through_stmatrix<SM90_U32x4_STSM_N, GMMA::Layout_K_SW128_Atom<Bits>>;
  kernel<<<1, kThreads, kElements * sizeof(Bits)>>>(reinterpret_cast<const Bits*>(in),
                                                    reinterpret_cast<Bits*>(out));
}

void launch_tma_store_4d(const TileStore<uint16_t>& store) {
  launch_tile_store<SM90_TMA_STORE, 4, kStoredRows, Bits>(store);
}

void launch_tma_store_5d(const TileStore<uint16_t>& store) {
  launch_tile_store<SM90_TMA_STORE, 5, kStoredRows, Bits>(store);
}

void launch_tma_reduce_add(const TileStore<float>& store) {
  launch_tile_store<SM90_TMA_REDUCE_ADD, 4, 16, float>(store);
}

void launch_bulk_load(const float* in, float* out, int count) {
  load_in_bulk<<<1, kThreads, count * sizeof(float) + 8>>>(in, out, count);
}

void launch_bulk_store(const float* in, float* out, int count) {
  store_in_bulk<<<1, kThreads, count * sizeof(float)>>>(in, out, count);
}

}  // namespace gpusim
