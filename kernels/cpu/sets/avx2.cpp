#define HWY_BASELINE_TARGETS HWY_AVX2
#define HWY_COMPILE_ONLY_STATIC
#include "kernels/cpu/simd/table.hpp"

namespace ringbench::cpu {

constexpr InstructionSet kAvx2 = HWY_NAMESPACE::make_set<4, 3>("avx2");

}  // namespace ringbench::cpu
