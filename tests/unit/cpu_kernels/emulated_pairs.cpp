// The avx512-bf16 set's shapes and packing, for machines that lack it: the same loops over narrower
// vectors, with the bf16 instructions written out.
#ifdef __x86_64__
#define HWY_BASELINE_TARGETS HWY_AVX2
#endif
#define HWY_COMPILE_ONLY_STATIC
#include "kernels/cpu/simd/table.hpp"
#include "tests/unit/cpu_kernels/sets.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringbench::cpu::HWY_NAMESPACE {

struct EmulatedDotStep {
  static constexpr int kFlops = 4;
  static HWY_INLINE Floats upper(Floats pairs) {
    return as_floats(hn::And(as_words(pairs), splat(kUpperHalf)));
  }
  static HWY_INLINE Floats lower(Floats pairs) {
    return as_floats(hn::ShiftLeft<16>(as_words(pairs)));
  }
  static HWY_INLINE Floats apply(Floats left, Floats right, Floats sum) {
    return hn::MulAdd(lower(left), lower(right), hn::MulAdd(upper(left), upper(right), sum));
  }
  static HWY_INLINE Floats along(Floats first, Floats second) {
    uint16_t halves[2 * kLanes];
    store_bf16(first, halves);
    store_bf16(second, halves + kLanes);
    return load(reinterpret_cast<const float*>(halves));
  }
  static HWY_INLINE Floats down(Floats even, Floats odd) {
    return as_floats(hn::Or(hn::ShiftRight<16>(round_to_bf16(even)),
                            hn::And(round_to_bf16(odd), splat(kUpperHalf))));
  }
};

}  // namespace ringbench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace ringbench::cpu {

constexpr InstructionSet kEmulatedPairs = [] {
  InstructionSet set =
      HWY_NAMESPACE::make_set<4, 4, HWY_NAMESPACE::EmulatedDotStep>("emulated-pairs");
  set.panel_width = 64;
  return set;
}();

}  // namespace ringbench::cpu
