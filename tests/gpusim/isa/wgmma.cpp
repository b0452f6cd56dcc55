// wgmma under the 128-byte swizzle. The left factor is in registers or in shared memory. A factor
// in shared memory has k along its rows or, if it is transposed, down its columns. Each warp
// computes its own 16 rows.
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

// Calls take(i, k, element) for `count` values of m or n from `first` on, counting i from 0.
template <class Take>
void read_factor(Warp& warp, Slot descriptor, bool transposed, int first, int count,
                 Warpgroup::Reads& reads, Take take) {
  const Descriptor tile = descriptor_in(warp, descriptor);
  const auto read_line = [&](int row, int column) {
    const uint32_t line = reads.lines.emplace_back(tile.line(row, column));
    std::array<uint16_t, 8> elements;
    std::memcpy(&elements, warp.block().shared.begin_wgmma_read(line, warp.index()), 16);
    return elements;
  };
  if (transposed) {
    for (int k = 0; k < kDepth; ++k) {
      for (int i = 0; i < count; i += 8) {
        const auto elements = read_line(k, first + i);
#pragma GCC unroll 8
        for (int j = 0; j < 8; ++j) take(i + j, k, elements[j]);
      }
    }
  } else {
    for (int i = 0; i < count; ++i) {
      for (int k = 0; k < kDepth; k += 8) {
        const auto elements = read_line(first + i, k);
#pragma GCC unroll 8
        for (int j = 0; j < 8; ++j) take(i, k + j, elements[j]);
      }
    }
  }
}

// The registers are those of mma.
void read_left_registers(const Warp& warp, std::span<const Slot> registers, Factors& factors) {
  for (int i = 0; i < 4; ++i) {
    for (int lane = 0; lane < kLanes; ++lane) {
      const uint32_t pair = warp.words(registers[i])[lane];
      const int k = i / 2 * 8 + lane % 4 * 2;
      factors.left[k][i % 2 * 8 + lane / 4] = pair;
      factors.left[k + 1][i % 2 * 8 + lane / 4] = pair >> 16;
    }
  }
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

// Operands beside the vectors: a descriptor for each factor in shared memory, whether to keep the
// sum so far, each factor's sign, and whether each factor in shared memory is transposed.
void issue_product(Warp& warp, const Instruction& instruction, decltype(&add_bf16) add) {
  require_whole_warp(warp);
  const std::span<const Slot> vectors = warp.block().launch.program->vectors[instruction.target];
  const int sums = static_cast<int>(vectors.size()) / 8 * 8;
  const Products::Product product{vectors.first(sums), vectors.subspan(sums)};
  const int descriptors = product.left.empty() ? 2 : 1;
  const auto flag = [&](int operand) { return warp.get<bool>(instruction.operands[operand], 0); };
  const bool keeps = flag(descriptors);
  const bool right_transposed = flag(2 * descriptors + 2);

  Warpgroup::Reads reads{.issued = warp.block().shared.order().tick()};
  reads.lines.reserve(2 * (kWarpRows + kWidest));
  Factors factors{};
  if (product.left.empty()) {
    const bool left_transposed = flag(descriptors + 3);
    const int first_row = warp.index() % kWarpgroupWarps * kWarpRows;
    read_factor(warp, instruction.operands[0], left_transposed, first_row, kWarpRows, reads,
                [&](int m, int k, uint16_t x) { factors.left[k][m] = x; });
  } else {
    read_left_registers(warp, product.left, factors);
  }
  read_factor(warp, instruction.operands[descriptors - 1], right_transposed, 0, 2 * sums, reads,
              [&](int n, int k, uint16_t x) { factors.right_at(k, n) = x; });
  apply_defect(warp.block().launch.defect, factors);
  add(warp, factors, product.sums, keeps);

  warp.count_mma(int64_t{2} * kWarpRows * kDepth * 2 * sums);
  warp.products().sign(warp.pc());
  warp.products().issue(product);
  warp.warpgroup().issue(warp.index(), std::move(reads));
}

// Neither factor may be negated. A transposed one must fill whole rows of the swizzle.
bool is_modelled_product(Form& form, Instruction& instruction) {
  const bool left_in_memory = instruction.count == 8;
  const auto immediates = std::span(form.operands()).last(left_in_memory ? 4 : 3);
  if (form.take("m64n80k16") && immediates.back().name != "0") return false;
  return immediates[0].name == "1" && immediates[1].name == "1";
}

void wait_for_products(Warp& warp, const Instruction& instruction) {
  SharedMemory& shared = warp.block().shared;
  const size_t count = warp.products().wait(warp.get<uint32_t>(instruction.operands[0], 0));
  if (!warp.warpgroup().try_wait(count, warp.index(), shared)) {
    return warp.stall(
        {"wgmma.wait_group, for its warpgroup's product", static_cast<uint32_t>(count)});
  }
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
  table.add("wgmma.wait_group.sync.aligned", {.run = wait_for_products, .flow = Flow::barrier});
  rule.refine = is_modelled_product;
  rule.long_vectors = true;
  add("mma_async.sync.aligned.m64n{64,80,128}k16.f32.bf16.bf16",
      [](Warp& warp, const Instruction& instruction) {
        issue_product(warp, instruction, add_bf16);
      });
  add("mma_async.sync.aligned.m64n{64,80,128}k16.f32.f16.f16",
      [](Warp& warp, const Instruction& instruction) {
        issue_product(warp, instruction, add_fp16);
      });
}

}  // namespace gpusim
