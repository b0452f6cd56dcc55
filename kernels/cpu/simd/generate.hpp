// Random inputs. The compiler vectorises the scalar definition, which keeps it the only one.
#pragma once

#include "kernels/cpu/simd/vector.hpp"
#include "kernels/random.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringbench::cpu::HWY_NAMESPACE {

inline void generate(uint64_t row, Range elements, float deviation, float* target) {
#pragma omp simd
  for (int64_t i = elements.first; i < elements.last; ++i) {
    target[i - elements.first] = random_element(row, i, deviation);
  }
}

}  // namespace ringbench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
