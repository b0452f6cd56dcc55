// Every modelled form of wgmma, with every layout, descriptor, tensor map and barrier left to CuTe
// and CUTLASS.
#pragma once

#include <array>
#include <cstdint>

namespace gpusim {

constexpr int kProductRows = 64;
constexpr int kTileColumns = 128;

enum class Left { registers, shared, shared_transposed };

// A product of the last parts of two tiles a and b: sum[m][n] is (row m of a) . (row n of b), with
// a column in place of the row for a factor that is transposed.
struct ProductForm {
  Left left;
  bool right_transposed;
  int width;

  constexpr bool left_transposed() const { return left == Left::shared_transposed; }

  // Only FlashAttention-3's tiles of 80 rows take a width of 80.
  constexpr bool suits(int tile_rows) const {
    if (width == 80 || tile_rows == 80) return width == tile_rows;
    return right_transposed || width <= tile_rows;
  }

  constexpr int depth(int tile_rows) const {
    return left_transposed() || right_transposed ? tile_rows : kTileColumns;
  }

  // The tile's row or column at which m or n is 0.
  constexpr int first_m(int tile_rows) const {
    return ((left_transposed() ? kTileColumns : tile_rows) / kProductRows - 1) * kProductRows;
  }
  constexpr int first_n(int tile_rows) const {
    return (right_transposed ? kTileColumns : tile_rows) - width;
  }
};

constexpr std::array<ProductForm, 15> kProductForms = {{
    {Left::registers, false, 64},
    {Left::registers, false, 80},
    {Left::registers, false, 128},
    {Left::registers, true, 64},
    {Left::registers, true, 128},
    {Left::shared, false, 64},
    {Left::shared, false, 80},
    {Left::shared, false, 128},
    {Left::shared, true, 64},
    {Left::shared, true, 128},
    {Left::shared_transposed, false, 64},
    {Left::shared_transposed, false, 80},
    {Left::shared_transposed, false, 128},
    {Left::shared_transposed, true, 64},
    {Left::shared_transposed, true, 128},
}};

// The tiles a and b are the two heads of `source` from row `first_row` on. Rows and columns that it
// does not have count as zeros.
struct HopperGemms {
  const uint16_t* source;  // [rows, 2, columns]
  int rows;
  int columns;
  int first_row;
  bool by_tma;       // or by ordinary stores, which sets wgmma's swizzle against CuTe's alone
  bool fp16;         // or bf16
  float* sums;       // [form, kProductRows, kTileColumns], for the forms that suit the tiles
  int* differences;  // of the kernels' own descriptors and addresses for these tiles, from CuTe's
};

// For tiles of 64, 80 and 128 rows.
template <int kTileRows>
void launch_hopper_gemms(const HopperGemms& gemms);

}  // namespace gpusim
