// ldmatrix, stmatrix and mma. They deal in 8 x 8 matrices of 16-bit elements, one to a register:
// lane 4r + q holds elements 2q and 2q + 1 of row r.
//
// mma rounds every sum to nearest here, so its last bits may differ from the hardware's.
#include <cstring>

#include "tests/gpusim/isa/address.hpp"
#include "tests/gpusim/isa/halves.hpp"
#include "tests/gpusim/isa/table.hpp"

namespace gpusim {
namespace {

constexpr int kRowBytes = 16;

using Matrix = std::array<std::array<uint16_t, 8>, 8>;

Matrix transposed(const Matrix& matrix) {
  Matrix result;
  for (int column = 0; column < 8; ++column) {
#pragma GCC unroll 8
    for (int row = 0; row < 8; ++row) result[column][row] = matrix[row][column];
  }
  return result;
}

// Lane 8i + r gives the address of row r of matrix i.
template <bool kTransposed>
void load_matrices(Warp& warp, const Instruction& instruction) {
  require_whole_warp(warp);
  const int count = instruction.outputs;
  const Lanes<uint64_t> rows = addresses(warp, instruction, count, instruction.offsets[0]);
  const Mask givers = kAllLanes >> (kLanes - 8 * count);
  std::array<Matrix, 4> matrices;
  warp.for_each_thread(givers, [&](int lane) {
    check_alignment(rows[lane], kRowBytes);
    const std::byte* row = warp.block().shared.read_together(rows[lane], warp.index());
    std::memcpy(&matrices[lane / 8][lane % 8], row, kRowBytes);
  });
  for (int i = 0; i < count; ++i) {
    const Matrix matrix = kTransposed ? transposed(matrices[i]) : matrices[i];
    warp.set_words(instruction.operands[i], std::bit_cast<Lanes<uint32_t>>(matrix));
  }
  warp.count_shared_access(rows, givers, kRowBytes);
}

// The reverse. Operands: the addresses, then the matrices.
template <bool kTransposed>
void store_matrices(Warp& warp, const Instruction& instruction) {
  require_whole_warp(warp);
  const int count = instruction.count - 2;
  const Lanes<uint64_t> rows = addresses(warp, instruction, 0, instruction.offsets[0]);
  const Mask givers = kAllLanes >> (kLanes - 8 * count);
  std::array<Matrix, 4> matrices;
  for (int i = 0; i < count; ++i) {
    const auto matrix = std::bit_cast<Matrix>(warp.words(instruction.operands[1 + i]));
    matrices[i] = kTransposed ? transposed(matrix) : matrix;
  }
  warp.for_each_thread(givers, [&](int lane) {
    check_alignment(rows[lane], kRowBytes);
    const auto* row = reinterpret_cast<const std::byte*>(&matrices[lane / 8][lane % 8]);
    warp.block().shared.write_row(rows[lane], row, warp.index());
  });
  warp.count_shared_access(rows, givers, kRowBytes);
}

// A register's two halves, as floats.
using Widened = std::array<Lanes<float>, 2>;

template <class Format>
Widened widen(const Lanes<uint32_t>& pairs) {
  Widened halves;
  for (int lane = 0; lane < kLanes; ++lane) {
    halves[0][lane] = low_half<Format>(pairs[lane]);
    halves[1][lane] = high_half<Format>(pairs[lane]);
  }
  return halves;
}

// Eight columns in the order 0, 2, 4, 6, 1, 3, 5, 7, which is how a quad holds them in two
// registers of the accumulator.
using Row = float __attribute__((vector_size(32)));
using Quad = float __attribute__((vector_size(16), may_alias));

// D (16 x 8) = A (16 x 16) B (16 x 8) + C. Operands: D's four registers, A's four, B's two, C's
// four. Register i of A has rows from 8 (i % 2) and k from 8 (i / 2); register i of B is the
// transpose of k from 8 i; register i of C has rows from 8 (i / 2) and the columns of parity i % 2.
template <class Format>
void multiply_accumulate(Warp& warp, const Instruction& instruction) {
  require_whole_warp(warp);
  const Slot* operands = instruction.operands.data();
  const auto input = [&](int i) { return widen<Format>(warp.words(operands[4 + i])); };
  const std::array a = {input(0), input(1), input(2), input(3)};
  const std::array b = {input(4), input(5)};
  Row b_rows[16];
#pragma GCC unroll 16
  for (int k = 0; k < 16; ++k) {
    const float* q = &b[k / 8][k % 2][k % 8 / 2];
    b_rows[k] = Row{q[0], q[8], q[16], q[24], q[4], q[12], q[20], q[28]};
  }
  std::array<Lanes<uint32_t>, 4> d;
  for (int half = 0; half < 2; ++half) {
    const auto* even = reinterpret_cast<const Quad*>(&warp.words(operands[10 + 2 * half]));
    const auto* odd = reinterpret_cast<const Quad*>(&warp.words(operands[11 + 2 * half]));
    Row sums[8];
#pragma GCC unroll 8
    for (int r = 0; r < 8; ++r) {
#if __has_builtin(__builtin_shufflevector)
      sums[r] = __builtin_shufflevector(even[r], odd[r], 0, 1, 2, 3, 4, 5, 6, 7);
#else
      const Quad both[2] = {even[r], odd[r]};
      std::memcpy(&sums[r], both, sizeof(both));
#endif
    }
    for (int k = 0; k < 16; ++k) {
      const float* a_column = &a[half + k / 8 * 2][k % 2][k % 8 / 2];
#pragma GCC unroll 8
      for (int r = 0; r < 8; ++r) sums[r] += a_column[4 * r] * b_rows[k];
    }
#pragma GCC unroll 8
    for (int r = 0; r < 8; ++r) {
      const Row s = sums[r];
      const Quad columns[2] = {{s[0], s[1], s[2], s[3]}, {s[4], s[5], s[6], s[7]}};
      std::memcpy(&d[2 * half][4 * r], &columns[0], sizeof(Quad));
      std::memcpy(&d[2 * half + 1][4 * r], &columns[1], sizeof(Quad));
    }
  }
  for (int i = 0; i < 4; ++i) warp.set_words(operands[i], d[i]);
  warp.count_mma(2 * 16 * 8 * 16);
}

GPUSIM_VECTORISED void mma_bf16(Warp& warp, const Instruction& instruction) {
  multiply_accumulate<Bf16>(warp, instruction);
}

GPUSIM_VECTORISED void mma_fp16(Warp& warp, const Instruction& instruction) {
  multiply_accumulate<Fp16>(warp, instruction);
}

// Assemblers take these modifiers in any order, and CUTLASS's is not the manual's.
bool take_matrix_shape(Form& form) {
  return form.take("sync") && form.take("aligned") && form.take("m8n8") &&
         form.take_any({"x1", "x2", "x4"}) && form.take_any({"shared", "shared::cta"}) &&
         form.take("b16") && form.exhausted();
}

bool refine_load(Form& form, Instruction& instruction) {
  instruction.outputs = instruction.count - 2;
  instruction.run = form.take("trans") ? load_matrices<true> : load_matrices<false>;
  return take_matrix_shape(form);
}

bool refine_store(Form& form, Instruction& instruction) {
  instruction.run = form.take("trans") ? store_matrices<true> : store_matrices<false>;
  return take_matrix_shape(form);
}

}  // namespace

void add_matrix_operations(Table& table) {
  const std::string mma = "mma.sync.aligned.m16n8k16.row.col.f32.";
  table.add(mma + "bf16.bf16.f32", {mma_bf16, 4, Flow::collective, kAllLanes});
  table.add(mma + "f16.f16.f32", {mma_fp16, 4, Flow::collective, kAllLanes});
  table.add("ldmatrix.*", {.flow = Flow::collective, .implied = kAllLanes, .refine = refine_load});
  table.add("stmatrix.*", {.flow = Flow::collective, .implied = kAllLanes, .refine = refine_store});
}

}  // namespace gpusim
