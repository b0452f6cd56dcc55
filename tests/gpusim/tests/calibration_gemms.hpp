// GEMMs in which CuTe, whose layouts are proven on hardware, decides where every element goes.
#pragma once

#include <cstdint>

namespace gpusim {

constexpr int kGemmTile = 64;

// c [m, n] = a [m, k] b, all row-major. Sizes are multiples of the tile, but only the first
// `real_rows` of a exist: cp.async fills the others with zeros.
struct Gemm {
  const uint16_t* a;
  const uint16_t* b;
  float* c;
  int m;
  int n;
  int k;
  int real_rows;
};

// b is [n, k] and is read by plain ldmatrix, as K is in attention.
void launch_bf16_gemm(const Gemm& gemm);

// b is [k, n] and is read by transposing ldmatrix, as V is.
void launch_fp16_gemm(const Gemm& gemm);

}  // namespace gpusim
