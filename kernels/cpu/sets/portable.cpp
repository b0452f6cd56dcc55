// Four lanes of plain C++, or one with a compiler that Highway does not trust with four.
#define HWY_COMPILE_ONLY_EMU128
#include "kernels/cpu/simd/table.hpp"

namespace ringbench::cpu {

constexpr InstructionSet kPortable = HWY_NAMESPACE::make_set<4, 3>("portable");

}  // namespace ringbench::cpu
