// The checkers for TMA stores and stmatrix have teeth: sound programs pass, and each planted
// mistake is reported.
#include <cstdlib>

#include "kernels/cuda/hopper/tile.cuh"
#include "tests/gpusim/tests/support.hpp"
#include "tests/gpusim/tests/tensor_maps.hpp"

namespace gpusim {
namespace {

using namespace ringbench::cuda;

enum class Slip {
  none,
  no_proxy_fence,
  no_barrier_before_the_store,
  no_commit,
  waits_for_too_little,
  another_lane_waits,
  no_barrier_after_the_wait,
  no_last_wait,
  starts_before_the_tensor,
};

constexpr int kWarps = 2;
constexpr int kRounds = 4;
constexpr int kSumRows = 16;  // of a box, with a float for each lane
constexpr int kSumFloats = kSumRows * 32;
constexpr int kSumBytes = kSumFloats * sizeof(float);

__device__ void fence_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
__device__ void commit_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

template <int kLeft>
__device__ void wait_until_read() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kLeft) : "memory");
}

__device__ void add_box(const CUtensorMap& map, int row, uint32_t source) {
  asm volatile(
      "cp.reduce.async.bulk.tensor.4d.global.shared::cta.add.tile.bulk_group"
      " [%0, {0, %1, 0, 0}], [%2];" ::"l"(&map),
      "r"(row), "r"(source)
      : "memory");
}

// Every warp adds 1, 2, 3 and 4 to the same box of the tensor, through two buffers of its own.
__global__ void add_rounds(const __grid_constant__ CUtensorMap map, Slip slip) {
  const int lane = lane_index();
  // These hints must be accepted and change nothing.
  asm volatile("griddepcontrol.launch_dependents; griddepcontrol.wait;");
  asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {0, 0, 0, 0}];" ::"l"(&map));
#pragma unroll 1
  for (int round = 0; round < kRounds; ++round) {
    if (lane == (slip == Slip::another_lane_waits ? 1 : 0)) {
      slip == Slip::waits_for_too_little ? wait_until_read<2>() : wait_until_read<1>();
    }
    if (slip != Slip::no_barrier_after_the_wait) __syncwarp();
    const uint32_t buffer = shared_address((2 * warp_index() + round % 2) * kSumBytes);
    for (int i = lane; i < kSumFloats; i += 32) {
      ptx::store_shared(buffer + 4 * i, __float_as_uint(static_cast<float>(round + 1)));
    }
    if (slip != Slip::no_proxy_fence) fence_proxy();
    if (slip != Slip::no_barrier_before_the_store) __syncwarp();
    if (lane == 0) {
      add_box(map, slip == Slip::starts_before_the_tensor ? -1 : 0, buffer);
      if (slip != Slip::no_commit) commit_stores();
    }
  }
  if (slip != Slip::no_last_wait) wait_until_read<0>();
}

class StoreCheckers : public testing::Test {
 protected:
  void launch(Slip slip, int blocks = 1, cudaStream_t stream = nullptr) const {
    CUtensorMap map;
    ASSERT_EQ(encode_map(map, {sums_.get(), true, kSumRows, kSumRows}), CUDA_SUCCESS);
    add_rounds<<<blocks, 32 * kWarps, 2 * kWarps * kSumBytes, stream>>>(map, slip);
  }

  void expect_report(Slip slip, const std::string& part) const {
    launch(slip);
    EXPECT_TRUE(reported(cudaErrorLaunchFailure, part));
  }

  const DeviceArray<float> sums_{std::vector<float>(kSumFloats)};
};

// There are more stores than the simulator holds back. CTest also runs this on a machine that is
// broken by RINGBENCH_SIM_WGMMA=additions.
TEST_F(StoreCheckers, EveryStoreLandsOnceUnlessTheMachineIsBroken) {
  constexpr int kBlocks = 140;
  const float landings = std::getenv("RINGBENCH_SIM_WGMMA") == nullptr ? 1 : 2;
  launch(Slip::none, kBlocks);
  EXPECT_EQ(sums_.read(), std::vector<float>(kSumFloats, landings * kBlocks * kWarps * 10));
}

TEST_F(StoreCheckers, TheSourceNeedsAProxyFenceAndABarrier) {
  expect_report(Slip::no_proxy_fence, "missing proxy fence");
  expect_report(Slip::no_barrier_before_the_store, "with no barrier since a write by thread");
}

TEST_F(StoreCheckers, TheSourceMustLastUntilItsOwnThreadHasWaited) {
  expect_report(Slip::waits_for_too_little, "while a TMA store reads it");
  expect_report(Slip::another_lane_waits, "while a TMA store reads it");
  expect_report(Slip::no_barrier_after_the_wait, "with no barrier since a read by thread");
}

TEST_F(StoreCheckers, ABlockMustNotEndWithItsSourceUnread) {
  expect_report(Slip::no_last_wait, "the block ends while a TMA store");
  expect_report(Slip::no_commit, "the block ends while a TMA store");
}

TEST_F(StoreCheckers, AStoreCannotStartBeforeItsTensor) {
  launch(Slip::starts_before_the_tensor);
  EXPECT_TRUE(reported(cudaErrorIllegalInstruction, "negative coordinate -1"));
}

TEST_F(StoreCheckers, TheTargetCountsForStreamRaces) {
  const Stream first = make_stream();
  const Stream second = make_stream();
  launch(Slip::none, 1, first.get());
  cudaMemsetAsync(sums_.get() + kSumFloats - 1, 0, sizeof(float), second.get());
  EXPECT_TRUE(reported(cudaErrorLaunchFailure, "stream race"));
}

__device__ void copy_past_l1(float* target, const float* source) {
  asm volatile("{ .reg .f32 x; ld.global.cg.f32 x, [%1]; st.global.cg.f32 [%0], x; }" ::"l"(target),
               "l"(source)
               : "memory");
}

// Adds `terms` to `sums`, and notes what sums[0] is after each kind of wait.
__global__ void add_and_look(float* sums, float4 terms, uint32_t bytes, float* seen) {
  *reinterpret_cast<float4*>(swizzled_memory()) = terms;
  fence_proxy();
  asm volatile(
      "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], %2;" ::"l"(sums),
      "r"(shared_address(0)), "r"(bytes)
      : "memory");
  commit_stores();
  wait_until_read<0>();
  asm volatile("prefetch.global.L2 [%0]; fence.acq_rel.gpu; fence.sc.gpu;" ::"l"(sums) : "memory");
  __threadfence();
  copy_past_l1(&seen[0], sums);
  asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
  copy_past_l1(&seen[1], sums);
}

TEST(BulkSum, LandsOnlyAtAFullWaitAndFlushesSubnormalNumbers) {
  const DeviceArray sums(std::vector{1.0F, 0x1p-127F, 0x1.8p-126F, 4.0F});
  const DeviceArray<float> seen(2);
  add_and_look<<<1, 1, 16>>>(sums.get(), {2, 0x1p-127F, -0x1p-126F, -1}, 16, seen.get());
  EXPECT_EQ(seen.read(), std::vector({1.0F, 3.0F}));
  EXPECT_EQ(sums.read(), std::vector({3.0F, 0.0F, 0.0F, 3.0F}));
}

TEST(BulkSum, HasBoundsAndGoesInUnitsOf16Bytes) {
  const DeviceArray<float> sums(4);
  add_and_look<<<1, 1, 32>>>(sums.get(), {}, 32, sums.get());
  EXPECT_TRUE(reported(cudaErrorIllegalAddress, "out of bounds: 32 bytes"));
  add_and_look<<<1, 1, 32>>>(sums.get(), {}, 8, sums.get());
  EXPECT_TRUE(reported(cudaErrorIllegalInstruction, "multiple of 16"));
}

enum class Reader { lanes, lanes_with_no_barrier, tma, tma_with_no_fence };

// Lane l holds l in all four matrices. The first row then goes to `out`.
__global__ void store_matrices(uint32_t* out, int pitch, Reader reader) {
  const uint32_t lane = threadIdx.x;
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %1, %1, %1};" ::"r"(
                   shared_address(static_cast<int>(lane) * pitch)),
               "r"(lane)
               : "memory");
  if (reader == Reader::tma) fence_proxy();
  if (reader != Reader::lanes_with_no_barrier) __syncwarp();
  if (reader == Reader::lanes || reader == Reader::lanes_with_no_barrier) {
    if (lane < 4) out[lane] = reinterpret_cast<uint32_t*>(swizzled_memory())[lane];
  } else if (lane == 0) {
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 16;" ::"l"(out),
                 "r"(shared_address(0))
                 : "memory");
    commit_stores();
    wait_until_read<0>();
  }
}

TEST(Stmatrix, NeedsABarrierAndBeforeTmaAFence) {
  for (const Reader reader : {Reader::lanes, Reader::tma}) {
    const DeviceArray<uint32_t> out(4);
    store_matrices<<<1, 32, 512>>>(out.get(), 16, reader);
    EXPECT_EQ(out.read(), std::vector<uint32_t>({0, 1, 2, 3}));
  }
  const DeviceArray<uint32_t> out(4);
  store_matrices<<<1, 32, 512>>>(out.get(), 16, Reader::lanes_with_no_barrier);
  EXPECT_TRUE(reported(cudaErrorLaunchFailure, "with no barrier since a write by warp 0"));
  store_matrices<<<1, 32, 512>>>(out.get(), 16, Reader::tma_with_no_fence);
  EXPECT_TRUE(reported(cudaErrorLaunchFailure, "missing proxy fence"));
}

// At a pitch of 128 bytes, the eight rows of each matrix take turns at the same four banks.
TEST(Stmatrix, CountsBankConflicts) {
  const DeviceArray<uint32_t> out(4);
  reset_counters();
  for (const int pitch : {16, 128})
    store_matrices<<<1, 32, 4096>>>(out.get(), pitch, Reader::lanes);
  ASSERT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  EXPECT_EQ(counters().at(0).bank_conflicts, 0);
  EXPECT_EQ(counters().at(1).bank_conflicts, 4 * 7);
}

}  // namespace
}  // namespace gpusim
