// The two products of attention on sm_90a, with every layout, descriptor, tensor map and barrier
// left to CuTe and CUTLASS.
#pragma once

#include <cstdint>

namespace gpusim {

constexpr int kHopperRows = 64;
constexpr int kHopperTile = 128;

// Three [tile, tile] matrices a, b and v, which are the heads of `source` from row `first_row` on.
// Rows and columns that it does not have count as zeros.
struct HopperGemms {
  const uint16_t* source;  // [rows, 3, columns]
  int rows;
  int columns;
  int first_row;
  bool by_tma;    // or by ordinary stores, which sets wgmma's swizzle against CuTe's alone
  float* a_by_b;  // [64, tile]: the last 64 rows of a, in shared memory, times b transposed
  float* a_by_v;  // [64, width]: the same rows, in registers, times v's first columns
  int* differing_descriptors;  // of the product's own for these tiles, from CuTe's
};

void launch_bf16_gemms_of_width_128(const HopperGemms& gemms);
void launch_fp16_gemms_of_width_64(const HopperGemms& gemms);

}  // namespace gpusim
