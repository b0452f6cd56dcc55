// The 32 lanes of a warp.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace gpusim {

constexpr int kLanes = 32;
constexpr int kWarpgroupWarps = 4;

template <class T>
using Lanes = std::array<T, kLanes>;

using Mask = uint32_t;
constexpr Mask kAllLanes = ~Mask{0};

constexpr bool has_lane(Mask mask, int lane) { return (mask >> lane & 1) != 0; }

template <class Visit>
void for_each_lane(Mask mask, Visit visit) {
  for (; mask != 0; mask &= mask - 1) visit(std::countr_zero(mask));
}

}  // namespace gpusim

// For the few functions that the simulator's speed depends on. g++ 11 cannot choose by this level.
#if defined(__x86_64__) && !defined(__clang__) && __GNUC__ >= 12
#define GPUSIM_VECTORISED [[gnu::target_clones("arch=x86-64-v3", "default"), gnu::flatten]]
#else
#define GPUSIM_VECTORISED
#endif

// Before a loop over lanes whose operands may be the same register, but never overlap otherwise.
#ifdef __clang__
#define GPUSIM_INDEPENDENT
#else
#define GPUSIM_INDEPENDENT _Pragma("GCC ivdep")
#endif
