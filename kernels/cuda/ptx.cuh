// Every PTX instruction that the kernels spell out, each wrapped once. All exist from sm_80 on.
#pragma once

#include "kernels/dtype.hpp"

#define RINGBENCH_DEVICE __device__ __forceinline__

namespace ringbench::cuda::ptx {

// The same value, but nothing computed from it is hoisted out of a loop or kept from before one.
RINGBENCH_DEVICE int opaque(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

// Starts copying 16 bytes to shared memory. Unless `real`, it writes zeros and reads nothing.
RINGBENCH_DEVICE void copy_async(uint32_t shared, const void* global, bool real) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(shared), "l"(global),
               "r"(real ? 16 : 0));
}

// Closes a group of this thread's copies. An empty group counts too.
RINGBENCH_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;"); }

// Waits for all but the newest kPending groups of this thread. Others' copies need a barrier too.
template <int kPending>
RINGBENCH_DEVICE void wait_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

RINGBENCH_DEVICE void store_shared(uint32_t shared, uint32_t word) {
  asm volatile("st.shared.b32 [%0], %1;" ::"r"(shared), "r"(word));
}

RINGBENCH_DEVICE void store_shared_chunk(uint32_t shared, uint2 low, uint2 high) {
  asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(shared), "r"(low.x), "r"(low.y),
               "r"(high.x), "r"(high.y));
}

RINGBENCH_DEVICE uint2 load_shared_pair(uint32_t shared) {
  uint2 words;
  asm volatile("ld.shared.v2.b32 {%0, %1}, [%2];" : "=r"(words.x), "=r"(words.y) : "r"(shared));
  return words;
}

// Nibble i of `selector` names the byte of `word` that becomes byte i. With 8 added, it gives eight
// copies of that byte's top bit instead.
RINGBENCH_DEVICE uint32_t permute(uint32_t word, uint32_t selector) {
  uint32_t result;
  asm("prmt.b32 %0, %1, %1, %2;" : "=r"(result) : "r"(word), "r"(selector));
  return result;
}

// Four 8 x 8 matrices of 16-bit numbers. Lane l holds columns 2 (l % 4) and the next of row l / 4.
struct Matrices {
  uint32_t word[4];
};

// NOLINTBEGIN(bugprone-branch-clone): it takes any two asm statements for the same

// Lane l gives the address of row l % 8 of matrix l / 8.
template <bool kTranspose>
RINGBENCH_DEVICE Matrices load_matrices(uint32_t shared) {
  Matrices m;
  if constexpr (kTranspose) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m.word[0]), "=r"(m.word[1]), "=r"(m.word[2]), "=r"(m.word[3])
                 : "r"(shared));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m.word[0]), "=r"(m.word[1]), "=r"(m.word[2]), "=r"(m.word[3])
                 : "r"(shared));
  }
  return m;
}

// [16 x 8] += a [16 x 16] * b [16 x 8]. `upper` and `lower` are the lane's pairs in rows l / 4 and
// l / 4 + 8 of the sum.
template <DType kType>
RINGBENCH_DEVICE void mma(float* upper, float* lower, const Matrices& a, const uint32_t* b) {
#define RINGBENCH_MMA(type)                                                                 \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                       \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"       \
               : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])             \
               : "r"(a.word[0]), "r"(a.word[1]), "r"(a.word[2]), "r"(a.word[3]), "r"(b[0]), \
                 "r"(b[1]))
  if constexpr (kType == DType::bf16) {
    RINGBENCH_MMA("bf16");
  } else {
    static_assert(kType == DType::fp16);
    RINGBENCH_MMA("f16");
  }
#undef RINGBENCH_MMA
}

// Rounds as to_bf16 and to_fp16 do, NaN included. `low` comes first in memory.
template <DType kType>
RINGBENCH_DEVICE uint32_t pack(float low, float high) {
  uint32_t word;
  if constexpr (kType == DType::bf16) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  } else {
    static_assert(kType == DType::fp16);
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  }
  return word;
}

// Subnormal factors count. sm_80 has no plain product of bf16, and adding -0 changes no number.
template <DType kType>
RINGBENCH_DEVICE uint32_t multiply_pairs(uint32_t a, uint32_t b) {
  constexpr uint32_t kNegativeZeros = 0x80008000U;
  uint32_t word;
  if constexpr (kType == DType::bf16) {
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(word) : "r"(a), "r"(b), "r"(kNegativeZeros));
  } else {
    static_assert(kType == DType::fp16);
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(word) : "r"(a), "r"(b), "r"(kNegativeZeros));
  }
  return word;
}

// NOLINTEND(bugprone-branch-clone)

RINGBENCH_DEVICE float widen_fp16(uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

// Within 2 ulp, exact at 0, and 0 at -inf.
RINGBENCH_DEVICE float exp2(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

// An atomic addition that nothing waits for.
RINGBENCH_DEVICE void add_global(float* global, float value) {
  asm volatile("red.global.add.f32 [%0], %1;" ::"l"(global), "f"(value));
}

}  // namespace ringbench::cuda::ptx
