// What .ftz does to a number.
#pragma once

#include <cmath>

namespace gpusim {

inline float flush_subnormal(float x) {
  return std::fabs(x) < 0x1p-126F ? std::copysign(0.0F, x) : x;
}

}  // namespace gpusim
