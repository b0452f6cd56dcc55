// Gathers the inner loops of the chosen Highway target into an InstructionSet.
#pragma once

#include <type_traits>

#include "kernels/cpu/simd/convert.hpp"
#include "kernels/cpu/simd/decode.hpp"
#include "kernels/cpu/simd/generate.hpp"
#include "kernels/cpu/simd/modifiers.hpp"
#include "kernels/cpu/simd/pairs.hpp"
#include "kernels/cpu/simd/product.hpp"
#include "kernels/cpu/simd/scores.hpp"

namespace ringbench::cpu::HWY_NAMESPACE {

// The product's tile is kRows x kVectors, and takes (kRows + 1) * kVectors + 1 registers. Four rows
// divide a tile of keys and the usual head dims, so none are left over for a slower, lower tile.
template <int kRows, int kVectors, class PairStep = void>
consteval InstructionSet make_set(std::string_view name) {
  Pairs pairs;
  if constexpr (!std::is_void_v<PairStep>) {
    pairs = {.arithmetic = {multiply<PairStep, kRows, kVectors>, spin<PairStep, kRows, kVectors>},
             .along = pair_along<PairStep>,
             .down = pair_down<PairStep>,
             .gather_down = gather_down,
             .exponentiate_down = exponentiate_down<PairStep>,
             .differentiate = differentiate_to_pairs<PairStep>,
             .dot_rows = dot_rows<PairStep>};
  }
  return {.name = name,
          .lanes = kLanes,
          .panel_width = kVectors * kLanes,
          .stages_fp8 = kHardwareFp16,
          .floats = {multiply<FloatStep, kRows, kVectors>, spin<FloatStep, kRows, kVectors>},
          .pairs = pairs,
          .widen = widen,
          .narrow = narrow,
          .gather = gather,
          .transpose = transpose,
          .generate = generate,
          .mask = mask,
          .raise_max = raise_max,
          .exponentiate = exponentiate,
          .differentiate = differentiate,
          .cap = cap,
          .chain = chain,
          .add_alibi = add_alibi,
          .drop = drop,
          .dot_rows = dot_rows<>,
          .weigh_rows = weigh_rows,
          .read = read};
}

}  // namespace ringbench::cpu::HWY_NAMESPACE
