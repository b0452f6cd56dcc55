// Matrices in shared memory and in a warp's registers, and their product on the tensor cores.
#pragma once

#include "kernels/cuda/warp.cuh"

namespace ringbench::cuda {

RINGBENCH_DEVICE char* shared_memory() {
  extern __shared__ __align__(128) char memory[];
  return memory;
}

// A row-major matrix of 16-bit numbers, kStart bytes into shared memory. Within every 128 bytes of
// a row the 16-byte chunks are permuted by the row's number, so that eight chunks in a row and
// eight in a column both cover all the banks.
template <int kRowCount, int kColumnCount, int kStart>
struct SharedTile {
  static constexpr int kRows = kRowCount;
  static constexpr int kColumns = kColumnCount;
  static constexpr int kPitch = 2 * round_up(kColumns, 64);
  static constexpr int kBegin = kStart;
  static constexpr int kEnd = kStart + kRows * kPitch;
  static_assert(kRows % 16 == 0 && kColumns % 16 == 0 && kStart % 128 == 0);

  int shift = 0;  // bytes; picks one of a pipeline's copies of the tile

  RINGBENCH_DEVICE static uint32_t offset(int row, int column) {
    return row * kPitch + ((2 * column) ^ (row % 8 * 16));
  }

  // The address `rows` and `columns` on from an offset. With constant steps a whole tile is reached
  // from four registers. `rows` is a multiple of 8; `columns` shares no bit with the offset's
  // column.
  RINGBENCH_DEVICE uint32_t address(uint32_t from, int rows, int columns) const {
    const auto base = static_cast<uint32_t>(__cvta_generic_to_shared(shared_memory()));
    return base + shift + (from ^ (columns % 64 * 2)) +
           (kStart + rows * kPitch + columns / 64 * 128);
  }
};

// An fp32 matrix spread over a warp as the tensor cores leave it: four lanes share a row.
template <int kRows, int kColumns>
struct Fragment {
  static constexpr int kOwnRows = kRows / 8;
  static constexpr int kOwnColumns = kColumns / 4;
  static_assert(kRows % 16 == 0 && kColumns % 16 == 0);

  float at[kOwnRows][kOwnColumns] = {};

  // Where at[i][j] lies in the matrix.
  RINGBENCH_DEVICE static int row(int i) { return lane_index() / 4 + 8 * i; }
  RINGBENCH_DEVICE static int column(int j) { return lane_index() % 4 * 2 + (j / 2 * 8 + j % 2); }

  // Calls visit(at[i][j], i, j) on this lane's elements.
  template <class Visit>
  RINGBENCH_DEVICE void each(Visit visit) {
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) {
#pragma unroll
      for (int j = 0; j < kOwnColumns; ++j) visit(at[i][j], i, j);
    }
  }

  // Calls visit(at[i][j], at[i][j + 1], i, j) on its pairs of adjacent elements.
  template <class Visit>
  RINGBENCH_DEVICE void each_pair(Visit visit) {
#pragma unroll
    for (int j = 0; j < kOwnColumns; j += 2) {
#pragma unroll
      for (int i = 0; i < kOwnRows; ++i) visit(at[i][j], at[i][j + 1], i, j);
    }
  }

  RINGBENCH_DEVICE static Fragment filled(float value) {
    Fragment fragment;
    fragment.each([&](float& element, int, int) { element = value; });
    return fragment;
  }
};

// One factor of a product, read from a tile from (row, column) on. The sum runs along the tile's
// rows, or down its columns if kDown.
template <class Tile, bool kDown>
struct SharedFactor {
  Tile tile;
  int row;
  int column;

  // The 16 x 16 block at `outer`, and at `inner` along the sum. A left factor's four matrices go
  // along `outer` first, a right factor's along `inner`.
  template <bool kLeft>
  RINGBENCH_DEVICE ptx::Matrices block(int outer, int inner) const {
    const int fast = lane_index() & 8;
    const int slow = (lane_index() & 16) / 2;
    const uint32_t from = Tile::offset(row + lane_index() % 8 + (kLeft != kDown ? fast : slow),
                                       column + (kLeft != kDown ? slow : fast));
    return ptx::load_matrices<kDown>(
        tile.address(from, kDown ? inner : outer, kDown ? outer : inner));
  }
};

// The tile's rows from `first` on, as vectors to take dot products of.
template <class Tile>
RINGBENCH_DEVICE SharedFactor<Tile, false> rows_of(Tile tile, int first = 0) {
  return {tile, first, 0};
}

// Its columns likewise, from element `top` down.
template <class Tile>
RINGBENCH_DEVICE SharedFactor<Tile, true> columns_of(Tile tile, int first = 0, int top = 0) {
  return {tile, top, first};
}

// A left factor in registers.
template <int kRows, int kDepth>
struct RoundedFactor {
  ptx::Matrices blocks[kRows / 16][kDepth / 16];

  template <bool kLeft>
  RINGBENCH_DEVICE ptx::Matrices block(int outer, int inner) const {
    static_assert(kLeft);
    return blocks[outer / 16][inner / 16];
  }
};

// A sum's layout is a left factor's, so no element changes lanes.
template <DType kType, int kRows, int kColumns>
RINGBENCH_DEVICE RoundedFactor<kRows, kColumns> rounded(Fragment<kRows, kColumns>& fragment) {
  RoundedFactor<kRows, kColumns> factor;
  fragment.each_pair([&](float low, float high, int i, int j) {
    factor.blocks[i / 2][j / 4].word[i % 2 + j % 4] = ptx::pack<kType>(low, high);
  });
  return factor;
}

// sum[m][n] += (vector m of left) . (vector n of right), over kDepth elements. Blocks are loaded a
// step before they are used, because the assembler keeps this order when registers are short.
template <DType kType, int kDepth, int kRows, int kColumns, class Left, class Right>
RINGBENCH_DEVICE void multiply_add(Fragment<kRows, kColumns>& sum, Left left, Right right) {
  struct Blocks {
    ptx::Matrices at[kRows / 16];
  };
  const auto left_blocks = [&](int k) {
    Blocks blocks;
#pragma unroll
    for (int m = 0; m < kRows; m += 16) blocks.at[m / 16] = left.template block<true>(m, k);
    return blocks;
  };
  ptx::Matrices next_b = right.template block<false>(0, 0);
  Blocks next_a = left_blocks(0);
#pragma unroll
  for (int k = 0; k < kDepth; k += 16) {
    const Blocks a = next_a;
#pragma unroll
    for (int n = 0; n < kColumns; n += 16) {
      const ptx::Matrices b = next_b;
      if (n + 16 < kColumns) {
        next_b = right.template block<false>(n + 16, k);
      } else if (k + 16 < kDepth) {
        next_b = right.template block<false>(0, k + 16);
        next_a = left_blocks(k + 16);
      }
#pragma unroll
      for (int m = 0; m < kRows; m += 16) {
        float* upper = &sum.at[m / 8][n / 4];
        float* lower = &sum.at[m / 8 + 1][n / 4];
        ptx::mma<kType>(upper, lower, a.at[m / 16], b.word);
        ptx::mma<kType>(upper + 2, lower + 2, a.at[m / 16], b.word + 2);
      }
    }
  }
}

// Rounds a fragment into a tile at (row, column), multiples of the fragment's size.
template <DType kType, class Tile, int kRows, int kColumns>
RINGBENCH_DEVICE void store(Tile tile, int row, int column, Fragment<kRows, kColumns>& fragment) {
  const uint32_t from = Tile::offset(row + fragment.row(0), column + fragment.column(0));
  fragment.each_pair([&](float low, float high, int i, int j) {
    ptx::store_shared(tile.address(from, 8 * i, 4 * j), ptx::pack<kType>(low, high));
  });
}

}  // namespace ringbench::cuda
