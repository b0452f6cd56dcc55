// The PTX instructions that only sm_90a has or needs, each wrapped once. Addresses of 32 bits are
// in shared memory.
#pragma once

#include "kernels/cuda/ptx.cuh"

namespace ringbench::cuda::ptx {

// True in one lane. The whole warp calls.
RINGBENCH_DEVICE bool elect_one() {
  uint32_t elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected != 0;
}

// Each is for a whole warpgroup. Raising the count waits until others have lowered theirs.
template <int kRegisters>
RINGBENCH_DEVICE void lower_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
RINGBENCH_DEVICE void raise_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

// A named barrier opens when kThreads have come to it by either call. Barrier 0 is __syncthreads'.
template <int kThreads>
RINGBENCH_DEVICE void barrier_sync(int barrier) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "n"(kThreads) : "memory");
}

template <int kThreads>
RINGBENCH_DEVICE void barrier_arrive(int barrier) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "n"(kThreads) : "memory");
}

// A phase of an mbarrier ends when all its arrivals, and the bytes that they announced, have come.
RINGBENCH_DEVICE void mbarrier_init(uint32_t mbarrier, uint32_t arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(mbarrier), "r"(arrivals) : "memory");
}

// Shows new mbarriers to TMA. Other threads need a barrier too.
RINGBENCH_DEVICE void fence_mbarrier_init() {
  asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;" ::: "memory");
}

RINGBENCH_DEVICE void mbarrier_arrive(uint32_t mbarrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(mbarrier) : "memory");
}

RINGBENCH_DEVICE void mbarrier_arrive_expecting(uint32_t mbarrier, uint32_t bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(mbarrier), "r"(bytes)
               : "memory");
}

// Waits while the phase under way has this parity. A new mbarrier's is 0.
RINGBENCH_DEVICE void mbarrier_wait(uint32_t mbarrier, uint32_t parity) {
  asm volatile(
      "{ .reg .pred p;\n"
      "again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;\n"
      "@!p bra again; }" ::"r"(mbarrier),
      "r"(parity)
      : "memory");
}

RINGBENCH_DEVICE void prefetch_tensor_map(const void* map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

// Starts a TMA copy of the box with this corner. Whatever lies outside the tensor, before it too,
// arrives as zeros and counts among the bytes.
RINGBENCH_DEVICE void copy_box(uint32_t shared, const void* map, int4 corner, uint32_t mbarrier) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(shared),
      "l"(map), "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(corner.w), "r"(mbarrier)
      : "memory");
}

// Comes between this thread's stores to shared memory and TMA's or a wgmma's use of those bytes.
RINGBENCH_DEVICE void fence_async_proxy() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Starts adding a box to the tensor, atomically. Whatever lies beyond the tensor's end is dropped,
// and the corner must not lie before its start.
RINGBENCH_DEVICE void add_box(const void* map, int4 corner, uint32_t shared) {
  asm volatile(
      "cp.reduce.async.bulk.tensor.4d.global.shared::cta.add.tile.bulk_group"
      " [%0, {%1, %2, %3, %4}], [%5];" ::"l"(map),
      "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(corner.w), "r"(shared)
      : "memory");
}

RINGBENCH_DEVICE void commit_boxes() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Waits until the additions that this thread has committed have read their shared memory.
RINGBENCH_DEVICE void wait_boxes_read() {
  asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

// Stores each of four matrices transposed. Lane l gives the address of stored row l % 8 of matrix
// l / 8.
RINGBENCH_DEVICE void store_matrices_transposed(uint32_t shared, const Matrices& m) {
  asm volatile(
      "stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(shared),
      "r"(m.word[0]), "r"(m.word[1]), "r"(m.word[2]), "r"(m.word[3])
      : "memory");
}

// Starts bringing the 128 bytes around this address into the L2 cache.
RINGBENCH_DEVICE void prefetch_line(const void* global) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(global));
}

// Comes between a write to a register and a wgmma that uses it.
RINGBENCH_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

RINGBENCH_DEVICE void wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits for all but the newest kPending groups.
template <int kPending>
RINGBENCH_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// The compiler does not know that a wgmma outlasts its instruction. These keep it from moving a
// register's use across a fence or a wait.
RINGBENCH_DEVICE void pin(float& value) { asm volatile("" : "+f"(value)::"memory"); }
RINGBENCH_DEVICE void pin(uint32_t& value) { asm volatile("" : "+r"(value)::"memory"); }

// A sum's registers go pair by pair, from the lane's upper row and its lower row in turn.
#define RINGBENCH_SUMS_4(j) \
  "+f"(sum[0][j]), "+f"(sum[0][(j) + 1]), "+f"(sum[1][j]), "+f"(sum[1][(j) + 1])
#define RINGBENCH_SUMS_16(j)                                                 \
  RINGBENCH_SUMS_4(j), RINGBENCH_SUMS_4((j) + 2), RINGBENCH_SUMS_4((j) + 4), \
      RINGBENCH_SUMS_4((j) + 6)
#define RINGBENCH_SUMS_32(j) RINGBENCH_SUMS_16(j), RINGBENCH_SUMS_16((j) + 8)
#define RINGBENCH_FIRST_32                                                                \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, " \
  "%19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define RINGBENCH_FIRST_64                                                                     \
  RINGBENCH_FIRST_32                                                                           \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, "                        \
  "%45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, " \
  "%63"

// What follows `operands` is the asm statement's lists.
#define RINGBENCH_WGMMA(shape, operands, ...)                                                     \
  if constexpr (kType == DType::bf16) {                                                           \
    asm volatile("wgmma.mma_async.sync.aligned." shape ".f32.bf16.bf16 " operands : __VA_ARGS__); \
  } else {                                                                                        \
    static_assert(kType == DType::fp16);                                                          \
    asm volatile("wgmma.mma_async.sync.aligned." shape ".f32.f16.f16 " operands : __VA_ARGS__);   \
  }

// NOLINTBEGIN(bugprone-branch-clone): it takes any two asm statements for the same

// Starts [64 x 128] = left [64 x 16] * right [128 x 16] transposed, plus the old sum if kAdd. If
// kDown, `right` is [16 x 128] and is not transposed.
template <DType kType, bool kAdd, bool kDown = false>
RINGBENCH_DEVICE void wgmma(float (&sum)[2][32], uint64_t left, uint64_t right) {
  RINGBENCH_WGMMA("m64n128k16", "{" RINGBENCH_FIRST_64 "}, %64, %65, %66, 1, 1, 0, %67;",
                  RINGBENCH_SUMS_32(0), RINGBENCH_SUMS_32(16) : "l"(left), "l"(right),
                  "n"(int{kAdd}), "n"(int{kDown}))
}

// The same with 64 columns.
template <DType kType, bool kAdd, bool kDown = false>
RINGBENCH_DEVICE void wgmma(float (&sum)[2][16], uint64_t left, uint64_t right) {
  RINGBENCH_WGMMA("m64n64k16", "{" RINGBENCH_FIRST_32 "}, %32, %33, %34, 1, 1, 0, %35;",
                  RINGBENCH_SUMS_32(0) : "l"(left), "l"(right), "n"(int{kAdd}), "n"(int{kDown}))
}

// Starts [64 x 128] += left [64 x 16] * right [16 x 128]. A warp holds 16 rows, as for mma.
template <DType kType>
RINGBENCH_DEVICE void wgmma(float (&sum)[2][32], const Matrices& left, uint64_t right) {
  RINGBENCH_WGMMA("m64n128k16", "{" RINGBENCH_FIRST_64 "}, {%64, %65, %66, %67}, %68, 1, 1, 1, 1;",
                  RINGBENCH_SUMS_32(0), RINGBENCH_SUMS_32(16) : "r"(left.word[0]),
                  "r"(left.word[1]), "r"(left.word[2]), "r"(left.word[3]), "l"(right))
}

// The same with 64 columns.
template <DType kType>
RINGBENCH_DEVICE void wgmma(float (&sum)[2][16], const Matrices& left, uint64_t right) {
  RINGBENCH_WGMMA("m64n64k16", "{" RINGBENCH_FIRST_32 "}, {%32, %33, %34, %35}, %36, 1, 1, 1, 1;",
                  RINGBENCH_SUMS_32(0) : "r"(left.word[0]), "r"(left.word[1]), "r"(left.word[2]),
                  "r"(left.word[3]), "l"(right))
}

// NOLINTEND(bugprone-branch-clone)

#undef RINGBENCH_WGMMA
#undef RINGBENCH_FIRST_64
#undef RINGBENCH_FIRST_32
#undef RINGBENCH_SUMS_32
#undef RINGBENCH_SUMS_16
#undef RINGBENCH_SUMS_4

}  // namespace ringbench::cuda::ptx
