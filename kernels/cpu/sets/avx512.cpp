#define HWY_BASELINE_TARGETS HWY_AVX3
#define HWY_COMPILE_ONLY_STATIC
#include "kernels/cpu/simd/table.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringbench::cpu::HWY_NAMESPACE {

// Highway has this instruction only from 1.2 on. As assembly it needs no target of its own, so the
// two sets share every other loop.
struct Bf16DotStep {
  static constexpr int kFlops = 4;
  static HWY_INLINE Floats apply(Floats left, Floats right, Floats sum) {
    __m512 result = sum.raw;
    asm("vdpbf16ps %2, %1, %0" : "+v"(result) : "v"(left.raw), "v"(right.raw));
    return Floats{result};
  }
};

}  // namespace ringbench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace ringbench::cpu {

constexpr InstructionSet kAvx512 = HWY_NAMESPACE::make_set<6, 4>("avx512");
constexpr InstructionSet kAvx512Bf16 =
    HWY_NAMESPACE::make_set<6, 4, HWY_NAMESPACE::Bf16DotStep>("avx512-bf16");

}  // namespace ringbench::cpu
