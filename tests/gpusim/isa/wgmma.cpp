// wgmma, in the two forms that attention needs, both under the 128-byte swizzle: two factors in
// shared memory with k along their rows, or the left in registers and the right with n along its.
// Each warp computes its own 16 rows.
#include <cstring>
#include <thread>

#include "tests/gpusim/isa/address.hpp"
#include "tests/gpusim/isa/halves.hpp"
#include "tests/gpusim/isa/table.hpp"
#include "tests/gpusim/memory/tensor_map.hpp"

namespace gpusim {
namespace {

constexpr int kDepth = 16;
constexpr int kWarpRows = 16;
constexpr int kWidest = 128;

struct Descriptor {
  uint32_t start;
  uint32_t leading;  // bytes from 64 elements along a row to the next 64
  uint32_t stride;   // bytes from 8 rows to the next 8

  // The 8 elements from `column` on.
  uint32_t line(int row, int column) const {
    return swizzled(start + row / 8 * stride + row % 8 * 128 + column / 64 * leading +
                    column % 64 * 2);
  }
};

Descriptor descriptor_in(Warp& warp, Slot slot) {
  const auto bits = warp.get<uint64_t>(slot, 0);
  for (int lane = 1; lane < kLanes; ++lane) {
    if (warp.get<uint64_t>(slot, lane) == bits) continue;
    fail(cudaErrorIllegalInstruction, "the lanes have different wgmma descriptors");
  }
  warp.products().sign(bits);
  const auto field = [&](int first) { return static_cast<uint32_t>(bits >> first & 0x3fff) << 4; };
  const Descriptor descriptor{field(0), field(16), field(32)};
  const bool swizzles_128 = (bits & ~uint64_t{0x3fff'3fff'3fff}) == uint64_t{1} << 62;
  if (!swizzles_128 || descriptor.start % kSwizzleBytes >= 128) {
    fail(cudaErrorIllegalInstruction,
         "not modelled: descriptor %#lx is not of an aligned tile under the 128-byte swizzle",
         bits);
  }
  return descriptor;
}

// left[k][m] and right[k][n]. Within every eight, n goes in the order 0, 2, 4, 6, 1, 3, 5, 7, which
// is how a quad holds the columns in two registers.
struct Factors {
  uint16_t left[kDepth][kWarpRows];
  uint16_t right[kDepth][kWidest];

  uint16_t& right_at(int k, int n) { return right[k][(n & ~7) + n % 2 * 4 + n % 8 / 2]; }
};

// Calls take(row, column, element) for a part of a tile.
template <class Take>
void read_factor(Warp& warp, const Descriptor& tile, int first_row, int rows, int columns,
                 Products::Product& product, Take take) {
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; column += 8) {
      const uint32_t line = product.lines.emplace_back(tile.line(first_row + row, column));
      std::array<uint16_t, 8> elements;
      std::memcpy(&elements, warp.block().shared.begin_wgmma_read(line, warp.index()), 16);
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i) take(row, column + i, elements[i]);
    }
  }
}

void read_shared_factors(Warp& warp, const Slot* descriptors, Products::Product& product,
                         Factors& factors) {
  read_factor(warp, descriptor_in(warp, descriptors[0]), warp.index() % 4 * kWarpRows, kWarpRows,
              kDepth, product, [&](int m, int k, uint16_t x) { factors.left[k][m] = x; });
  read_factor(warp, descriptor_in(warp, descriptors[1]), 0, 2 * std::ssize(product.sums), kDepth,
              product, [&](int n, int k, uint16_t x) { factors.right_at(k, n) = x; });
}

// The left factor's registers are those of mma.
void read_mixed_factors(Warp& warp, Slot descriptor, Products::Product& product, Factors& factors) {
  for (int i = 0; i < 4; ++i) {
    for (int lane = 0; lane < kLanes; ++lane) {
      const uint32_t pair = warp.words(product.left[i])[lane];
      const int k = i / 2 * 8 + lane % 4 * 2;
      factors.left[k][i % 2 * 8 + lane / 4] = pair;
      factors.left[k + 1][i % 2 * 8 + lane / 4] = pair >> 16;
    }
  }
  read_factor(warp, descriptor_in(warp, descriptor), 0, kDepth, 2 * std::ssize(product.sums),
              product, [&](int k, int n, uint16_t x) { factors.right_at(k, n) = x; });
}

// Register 4 t + 2 h + p of lane 4 r + q holds row 8 h + r and column 8 t + 2 q + p.
template <class Format>
void add_product(Warp& warp, const Factors& factors, std::span<const Slot> sums, bool keeps) {
  using Quads = float __attribute__((vector_size(32)));  // two rows of four lanes
  Quads left[kDepth][kWarpRows / 2];
  float right[kDepth][kWidest];
  for (int k = 0; k < kDepth; ++k) {
    for (int m = 0; m < kWarpRows; m += 2) {
      const float x = Format::widen(factors.left[k][m]);
      const float y = Format::widen(factors.left[k][m + 1]);
      left[k][m / 2] = Quads{x, x, x, x, y, y, y, y};
    }
    for (int n = 0; n < kWidest; ++n) right[k][n] = Format::widen(factors.right[k][n]);
  }
  for (size_t quad = 0; quad < sums.size() / 2; ++quad) {
    const Slot slots[2] = {sums[quad / 2 * 4 + quad % 2], sums[quad / 2 * 4 + 2 + quad % 2]};
    Quads rows[kWarpRows / 2] = {};
    for (int h = 0; keeps && h < 2; ++h) std::memcpy(&rows[4 * h], &warp.words(slots[h]), 128);
    for (int k = 0; k < kDepth; ++k) {
      const float* x = &right[k][4 * quad];
      const Quads columns{x[0], x[1], x[2], x[3], x[0], x[1], x[2], x[3]};
#pragma GCC unroll 8
      for (int i = 0; i < kWarpRows / 2; ++i) rows[i] += left[k][i] * columns;
    }
    const auto registers = std::bit_cast<std::array<Lanes<uint32_t>, 2>>(rows);
    for (int h = 0; h < 2; ++h) warp.set_words(slots[h], registers[h]);
  }
}

GPUSIM_VECTORISED void add_bf16(Warp& warp, const Factors& factors, std::span<const Slot> sums,
                                bool keeps) {
  add_product<Bf16>(warp, factors, sums, keeps);
}

GPUSIM_VECTORISED void add_fp16(Warp& warp, const Factors& factors, std::span<const Slot> sums,
                                bool keeps) {
  add_product<Fp16>(warp, factors, sums, keeps);
}

void apply_defect(Defect defect, Factors& factors) {
  if (defect == Defect::wrong) factors.right[0][0] = 0;
  if (defect == Defect::fault) fail(cudaErrorIllegalInstruction, "wgmma was made to fault");
  while (defect == Defect::hang) std::this_thread::sleep_for(std::chrono::seconds(1));
}

// Operands beside the vectors: one or two descriptors, then whether to keep the sum so far.
void issue_product(Warp& warp, const Instruction& instruction, decltype(&add_bf16) add) {
  require_whole_warp(warp);
  const std::span<const Slot> vectors = warp.block().launch.program->vectors[instruction.target];
  const size_t sums = vectors.size() / 8 * 8;
  Products::Product product{vectors.first(sums), vectors.subspan(sums)};
  product.issued = warp.block().shared.order().tick();
  product.lines.reserve(2 * (kWarpRows + kWidest));
  const Slot* operands = instruction.operands.data();
  Factors factors{};
  if (product.left.empty()) {
    read_shared_factors(warp, operands, product, factors);
  } else {
    read_mixed_factors(warp, operands[0], product, factors);
  }
  apply_defect(warp.block().launch.defect, factors);
  const bool keeps = warp.get<bool>(operands[product.left.empty() ? 2 : 1], 0);
  add(warp, factors, product.sums, keeps);
  warp.count_mma(static_cast<int64_t>(2 * kWarpRows * kDepth * 2 * sums));
  warp.products().sign(warp.pc());
  warp.products().issue(std::move(product));
}

// The immediates at the end give each factor's sign, and which of those in memory are transposed.
bool is_modelled_product(Form& form, Instruction& instruction) {
  const bool left_in_memory = instruction.count == 8;
  std::string immediates;
  for (const Operand& operand : std::span(form.operands()).last(left_in_memory ? 4 : 3)) {
    immediates += operand.name;
  }
  return immediates == (left_in_memory ? "1100" : "111");
}

void wait_for_products(Warp& warp, const Instruction& instruction) {
  SharedMemory& shared = warp.block().shared;
  warp.products().wait(warp.get<uint32_t>(instruction.operands[0], 0), shared, warp.index());
  shared.order().sync_warp(warp.index());
}

}  // namespace

void add_wgmma(Table& table) {
  Rule rule{.flow = Flow::collective, .implied = kAllLanes};
  const auto add = [&](const std::string& pattern, Handler run) {
    rule.run = run;
    table.add("wgmma." + pattern, rule);
  };
  add("fence.sync.aligned", [](Warp& warp, const Instruction&) { warp.products().fence(); });
  add("commit_group.sync.aligned",
      [](Warp& warp, const Instruction&) { warp.products().commit(); });
  add("wait_group.sync.aligned", wait_for_products);
  rule.refine = is_modelled_product;
  rule.long_vectors = true;
  add("mma_async.sync.aligned.m64n{64,128}k16.f32.bf16.bf16",
      [](Warp& warp, const Instruction& instruction) {
        issue_product(warp, instruction, add_bf16);
      });
  add("mma_async.sync.aligned.m64n{64,128}k16.f32.f16.f16",
      [](Warp& warp, const Instruction& instruction) {
        issue_product(warp, instruction, add_fp16);
      });
}

}  // namespace gpusim
