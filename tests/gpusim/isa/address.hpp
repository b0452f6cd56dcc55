// Address operands, and what instructions that take them require.
#pragma once

#include "tests/gpusim/core/warp.hpp"
#include "tests/gpusim/fault.hpp"

namespace gpusim {

// Within the instruction's space. An address in a 32-bit register wraps at 32 bits.
inline Lanes<uint64_t> addresses(const Warp& warp, const Instruction& instruction, int operand,
                                 int32_t offset) {
  const Slot base = instruction.operands[operand];
  Lanes<uint64_t> result;
  if (instruction.is_wide(operand)) {
    for (int lane = 0; lane < kLanes; ++lane)
      result[lane] = warp.get<uint64_t>(base, lane) + offset;
  } else {
    for (int lane = 0; lane < kLanes; ++lane)
      result[lane] = warp.get<uint32_t>(base, lane) + offset;
  }
  return result;
}

inline void check_alignment(uint64_t address, uint32_t bytes) {
  if ((address & (bytes - 1)) == 0) return;
  fail(cudaErrorMisalignedAddress, "misaligned: %u bytes at %#lx", bytes, address);
}

inline void require_whole_warp(const Warp& warp) {
  if (warp.active() == kAllLanes) return;
  fail(cudaErrorIllegalInstruction, "needs the whole warp, and has lanes %#010x", warp.active());
}

}  // namespace gpusim
