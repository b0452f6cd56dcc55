#define HWY_BASELINE_TARGETS HWY_AVX3
#define HWY_COMPILE_ONLY_STATIC
#include "kernels/cpu/simd/table.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringbench::cpu::HWY_NAMESPACE {

// Highway has the bf16 instructions only from 1.2 on. As assembly they need no target of their own,
// so the two sets share every other loop.
struct Bf16DotStep {
  static constexpr int kFlops = 4;
  static HWY_INLINE Floats apply(Floats left, Floats right, Floats sum) {
    __m512 result = sum.raw;
    asm("vdpbf16ps %2, %1, %0" : "+v"(result) : "v"(left.raw), "v"(right.raw));
    return Floats{result};
  }
  static HWY_INLINE Floats along(Floats first, Floats second) {
    __m512 result;
    asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(result) : "v"(first.raw), "v"(second.raw));
    return Floats{result};
  }
  static HWY_INLINE Floats down(Floats even, Floats odd) {
    // Word i takes the halves i and 16 + i.
    const Words order = hn::Add(hn::Mul(hn::Iota(kWord, 0), splat(0x10001U)), splat(16U << 16));
    return as_floats(Words{_mm512_permutexvar_epi16(order.raw, as_words(along(even, odd)).raw)});
  }
};

}  // namespace ringbench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace ringbench::cpu {

constexpr InstructionSet kAvx512 = HWY_NAMESPACE::make_set<4, 4>("avx512");
constexpr InstructionSet kAvx512Bf16 =
    HWY_NAMESPACE::make_set<4, 4, HWY_NAMESPACE::Bf16DotStep>("avx512-bf16");

}  // namespace ringbench::cpu
