// The ways out of registers and shared memory on sm_90a, with every layout, tensor map and
// instruction left to CuTe and CUTLASS. In each program the other side of the instruction under
// test is ordinary loads or stores, so two wrong layouts cannot cancel.
#pragma once

#include <cstdint>

namespace gpusim {

constexpr int kStoredRows = 64;
constexpr int kStoredColumns = 128;

// Takes [kStoredRows, kStoredColumns] into the registers of a wgmma's sum, and from there by
// stmatrix to a swizzled tile, which is column-major if `transposed`. `out` then equals `in`.
void launch_stmatrix(const uint16_t* in, uint16_t* out, bool transposed);

// A tile goes by TMA to head 1 of batch row 1 of the tensor, as far as that reaches.
template <class T>
struct TileStore {
  const T* tile;  // [kStoredRows, kStoredColumns]
  T* tensor;      // [2, rows, 2, columns]
  int rows;
  int columns;
  int first_row;
};

void launch_tma_store_4d(const TileStore<uint16_t>& store);
void launch_tma_store_5d(const TileStore<uint16_t>& store);

// Adds in place of storing. Each of four warps sends 16 rows, in boxes of 32 columns.
void launch_tma_reduce_add(const TileStore<float>& store);

// Each copies `count` floats through shared memory: the first brings them in by a bulk copy, and
// the second takes them out by one. The first also signals as CUTLASS's pipelines do within a
// cluster.
void launch_bulk_load(const float* in, float* out, int count);
void launch_bulk_store(const float* in, float* out, int count);

}  // namespace gpusim
