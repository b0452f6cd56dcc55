// Matrices in shared memory as TMA writes them and wgmma reads them, and a warpgroup's products.
#pragma once

#include "kernels/cuda/hopper/arguments.hpp"
#include "kernels/cuda/hopper/ptx.cuh"
#include "kernels/cuda/tile.cuh"

namespace ringbench::cuda {

// The swizzle is a function of the address, with this period.
constexpr int kSwizzleBytes = 1024;

RINGBENCH_DEVICE char* swizzled_memory() {
  extern __shared__ __align__(kSwizzleBytes) char aligned_memory[];
  return aligned_memory;
}

RINGBENCH_DEVICE uint32_t shared_address(int offset) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(swizzled_memory())) + offset;
}

template <class Element>
RINGBENCH_DEVICE Element* shared_pointer(uint32_t offset) {
  return reinterpret_cast<Element*>(swizzled_memory() + offset);
}

// Boxes of 16-bit numbers side by side, each row-major under the 128-byte swizzle.
template <int kColumnCount, int kRowCount = kBoxRows>
struct BoxTile {
  static constexpr int kRows = kRowCount;
  static constexpr int kColumns = kColumnCount;
  static constexpr int kUnit = 16;  // bytes
  static constexpr int kPitch = 2 * kBoxColumns;
  static constexpr int kBoxBytes = kRows * kPitch;
  static constexpr int kBytes = kColumns / kBoxColumns * kBoxBytes;
  static_assert(kColumns % kBoxColumns == 0);

  uint32_t start;  // in the block's shared memory, in the units of a descriptor

  // Starts filling it with a head's rows from `first.row` on. The caller announces the bytes.
  RINGBENCH_DEVICE void load(const CUtensorMap& map, const Row& first, uint32_t mbarrier) const {
#pragma unroll
    for (int column = 0; column < kColumns; column += kBoxColumns) {
      ptx::copy_box(shared_address(start * kUnit + column / kBoxColumns * kBoxBytes), &map,
                    {column, first.row, first.head, first.batch}, mbarrier);
    }
  }

  // The tile without its first `rows`, a multiple of 8.
  RINGBENCH_DEVICE BoxTile from_row(int rows) const { return {start + rows * kPitch / kUnit}; }

  // The columns of one of its boxes.
  RINGBENCH_DEVICE BoxTile<kBoxColumns, kRows> box(int index) const {
    return {start + index * (kBoxBytes / kUnit)};
  }

  // Where the 16 bytes from (row, column) on lie in the block's shared memory. `column` is a
  // multiple of 8.
  RINGBENCH_DEVICE uint32_t offset(int row, int column) const {
    return start * kUnit + column / kBoxColumns * kBoxBytes + row * kPitch +
           (column % kBoxColumns * 2 ^ row % 8 * 16);
  }

  // How wgmma finds a factor that starts at (row, column), multiples of 16. The sum runs along the
  // tile's rows, or down its columns if kDown.
  template <bool kDown>
  RINGBENCH_DEVICE uint64_t descriptor(int row, int column) const {
    // Where one product stays within a box this is unused, and has the value that CuTe gives it.
    constexpr uint32_t kToNextBox = !kDown ? 1 : kColumns > kBoxColumns ? kBoxBytes / kUnit : 0;
    constexpr uint32_t kToNextEightRows = 8 * kPitch / kUnit;
    constexpr uint32_t kSwizzle128 = 1;
    const int bytes = column / kBoxColumns * kBoxBytes + row * kPitch + column % kBoxColumns * 2;
    const uint32_t base = shared_address(0) / kUnit % (1U << 14);
    const uint32_t low = base + start + (bytes / kUnit + (kToNextBox << 16));
    return uint64_t{kToNextEightRows | kSwizzle128 << 30} << 32 | low;
  }
};

template <int kColumns>
RINGBENCH_DEVICE void pin(Fragment<16, kColumns>& fragment) {
  fragment.each([](float& value, int, int) { ptx::pin(value); });
}

template <int kDepth>
RINGBENCH_DEVICE void pin(RoundedFactor<16, kDepth>& factor) {
#pragma unroll
  for (int i = 0; i < kDepth / 4; ++i) ptx::pin(factor.blocks[0][i / 4].word[i % 4]);
}

// Starts sum[m][n] = (row m of left) . (row n of right), for the warpgroup's 64 rows. If kDown, it
// takes column n of `right` instead.
template <DType kType, bool kDown = false, int kColumns, class Left, class Right>
RINGBENCH_DEVICE void start_product(Fragment<16, kColumns>& sum, Left left, Right right) {
  static_assert(kColumns == (kDown ? Right::kColumns : Right::kRows));
  static_assert(Left::kColumns == (kDown ? Right::kRows : Right::kColumns));
  pin(sum);
  ptx::wgmma_fence();
  ptx::wgmma<kType, false, kDown>(sum.at, left.template descriptor<false>(0, 0),
                                  right.template descriptor<kDown>(0, 0));
#pragma unroll
  for (int k = 16; k < Left::kColumns; k += 16) {
    ptx::wgmma<kType, true, kDown>(sum.at, left.template descriptor<false>(0, k),
                                   right.template descriptor<kDown>(kDown ? k : 0, kDown ? 0 : k));
  }
  ptx::wgmma_commit();
}

// Starts sum[m][n] += (row m of left) . (column n of right).
template <DType kType, int kColumns, int kDepth>
RINGBENCH_DEVICE void start_adding_product(Fragment<16, kColumns>& sum,
                                           RoundedFactor<16, kDepth>& left,
                                           BoxTile<kColumns, kDepth> right) {
  pin(sum);
  pin(left);
  ptx::wgmma_fence();
#pragma unroll
  for (int k = 0; k < kDepth; k += 16) {
    ptx::wgmma<kType>(sum.at, left.blocks[0][k / 16], right.template descriptor<true>(k, 0));
  }
  ptx::wgmma_commit();
}

// Waits for the product that makes `sum`, after which kLater others were started.
template <int kLater, int kColumns>
RINGBENCH_DEVICE void await_product(Fragment<16, kColumns>& sum) {
  ptx::wgmma_wait<kLater>();
  pin(sum);
}

}  // namespace ringbench::cuda
