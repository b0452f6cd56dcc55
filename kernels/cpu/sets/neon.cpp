// NEON is every 64-bit Arm compiler's baseline, so Highway picks it unasked.
#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#include "kernels/cpu/simd/table.hpp"

namespace ringbench::cpu {

constexpr InstructionSet kNeon = HWY_NAMESPACE::make_set<4, 4>("neon");

}  // namespace ringbench::cpu
