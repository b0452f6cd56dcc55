// The checkers for sm_90a have teeth: a small pipeline passes, and each planted mistake is
// reported.
#include "kernels/cuda/hopper/pipeline.cuh"
#include "tests/gpusim/tests/support.hpp"
#include "tests/gpusim/tests/tensor_maps.hpp"

namespace gpusim {
namespace {

using namespace ringbench;
using namespace ringbench::cuda;

enum class Mistake {
  none,
  no_proxy_fence,
  expects_too_much,
  expects_too_little,
  releases_early,
  reads_in_flight,
  no_wgmma_fence,
  skips_the_wait,
  never_releases,
  takes_too_many_registers,
  warps_disagree,
  patch_has_no_proxy_fence,
  lone_release_misses_a_load,
};

// Sound ways to run the pipeline.
enum class Style {
  plain,
  patches,       // the producer's warp zeroes the first row of each tile once it has landed
  lone_release,  // one thread frees the stage for its warpgroup, as in FlashAttention-3
};

using Tile = BoxTile<kBoxColumns>;

constexpr int kSteps = 3;
constexpr uint16_t kOne = 0x3f80;  // in bf16
constexpr int kSharedBytes = 2 * Tile::kBytes + 24;

// The left factor is all ones, by ordinary stores. The right one comes by TMA through one stage.
__device__ Tile left() { return {0}; }
__device__ uint32_t stage() { return shared_address(Tile::kBytes); }
__device__ uint32_t full() { return shared_address(2 * Tile::kBytes); }
__device__ uint32_t freed() { return full() + 8; }
__device__ uint32_t landed() { return full() + 16; }

__device__ void patch(int step, Mistake mistake) {
  ptx::mbarrier_wait(landed(), step % 2);
  ptx::store_shared(stage() + 4 * lane_index(), 0);
  if (mistake != Mistake::patch_has_no_proxy_fence) asm volatile("fence.proxy.async;" ::: "memory");
  __syncwarp();
  if (lane_index() == 0) ptx::mbarrier_arrive(full());
}

// The whole warp calls.
__device__ void produce(const CUtensorMap& map, Mistake mistake, Style style) {
  const int error = 16 * (int{mistake == Mistake::expects_too_much} -
                          int{mistake == Mistake::expects_too_little});
  const uint32_t mbarrier = style == Style::patches ? landed() : full();
#pragma unroll 1
  for (int step = 0; step < kSteps; ++step) {
    ptx::mbarrier_wait(freed(), (step + 1) % 2);
    if (ptx::elect_one()) {
      ptx::mbarrier_arrive_expecting(mbarrier, Tile::kBytes + error);
      ptx::copy_box(stage(), &map, {0, step * kBoxRows, 0, 0}, mbarrier);
    }
    if (style == Style::patches) patch(step, mistake);
  }
}

__device__ void consume(float* out, Mistake mistake, Style style) {
  const bool releases = threadIdx.x % (style == Style::lone_release ? kWarpgroupThreads : 32) == 0;
  const auto release_if = [&](bool now) {
    if (now && releases) ptx::mbarrier_arrive(freed());
  };
  const Tile right{Tile::kBytes / Tile::kUnit};
  const int row = mistake == Mistake::warps_disagree ? warp_index() % 2 * 64 : 0;
  float total = 0;
#pragma unroll 1
  for (int step = 0; step < kSteps; ++step) {
    if (mistake != Mistake::skips_the_wait) ptx::mbarrier_wait(full(), step % 2);
    if (mistake == Mistake::lone_release_misses_a_load) {
      *out = *reinterpret_cast<volatile float*>(swizzled_memory() + Tile::kBytes);
    }
    Fragment<16, kBoxRows> sum;
    pin(sum);
    if (mistake != Mistake::no_wgmma_fence) ptx::wgmma_fence();
    ptx::wgmma<DType::bf16, true>(sum.at, left().descriptor<false>(row, 0),
                                  right.descriptor<false>(0, 0));
    ptx::wgmma_commit();
    release_if(mistake == Mistake::releases_early);
    if (mistake == Mistake::reads_in_flight) *static_cast<volatile float*>(out) = sum.at[0][0];
    ptx::wgmma_wait<0>();
    release_if(mistake != Mistake::releases_early && mistake != Mistake::never_releases);
    ptx::pin(sum.at[0][0]);
    total += sum.at[0][0];
  }
  out[threadIdx.x % kWarpgroupThreads] = total;
}

__global__ void __launch_bounds__(2 * kWarpgroupThreads, 2)
    pipeline(const __grid_constant__ CUtensorMap map, float* out, Mistake mistake, Style style) {
  if (threadIdx.x == 0) {
    ptx::mbarrier_init(full(), 1);
    ptx::mbarrier_init(freed(), style == Style::lone_release ? 1 : 4);
    ptx::mbarrier_init(landed(), 1);
    ptx::fence_mbarrier_init();
  }
  for (int at = 4 * threadIdx.x; at < Tile::kBytes; at += 4 * blockDim.x) {
    ptx::store_shared(shared_address(at), kOne * 0x10001U);
  }
  if (mistake != Mistake::no_proxy_fence) asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  if (threadIdx.x < kWarpgroupThreads) {
    if (mistake != Mistake::takes_too_many_registers) ptx::lower_registers<40>();
    if (warp_index() == 0) produce(map, mistake, style);
  } else {
    ptx::raise_registers<216>();
    consume(out, mistake, style);
  }
}

class HopperCheckers : public testing::Test {
 protected:
  // Of `ones_`, from `offset` elements on.
  CUresult encode(CUtensorMap& map, int offset, cuuint64_t row_bytes) const {
    return encode_map(map, {ones_.get() + offset, false, kSteps * kBoxRows, kBoxRows, row_bytes});
  }

  void launch(Mistake mistake, int offset = 0) const {
    CUtensorMap map;
    ASSERT_EQ(encode(map, offset, Tile::kPitch), CUDA_SUCCESS);
    pipeline<<<1, 2 * kWarpgroupThreads, kSharedBytes>>>(map, out_.get(), mistake, style_);
  }

  // Every launch has another schedule, and none may miss the mistake.
  void expect_report(Mistake mistake, cudaError_t error, const std::string& part) const {
    for (int schedule = 0; schedule < 6; ++schedule) {
      launch(mistake);
      EXPECT_TRUE(reported(error, part));
    }
  }

  // A thread's result is its first sum, which for the first of each quad is of the tiles' first
  // row.
  void expect_sound(float of_first_row) const {
    std::vector<float> expected(kWarpgroupThreads, 16 * kSteps);
    for (int thread = 0; thread < kWarpgroupThreads; thread += 4) expected[thread] = of_first_row;
    for (int schedule = 0; schedule < 20; ++schedule) {
      launch(Mistake::none);
      EXPECT_EQ(out_.read(), expected);
    }
  }

  Style style_ = Style::plain;
  const DeviceArray<uint16_t> ones_{std::vector<uint16_t>(kSteps * kBoxRows * kBoxColumns, kOne)};
  const DeviceArray<float> out_{kWarpgroupThreads};
};

TEST_F(HopperCheckers, TheSoundPipelinePassesUnderEverySchedule) { expect_sound(16 * kSteps); }

TEST_F(HopperCheckers, ATileMayBePatchedAfterItLandsIfAFenceFollows) {
  style_ = Style::patches;
  expect_sound(0);
  expect_report(Mistake::patch_has_no_proxy_fence, cudaErrorLaunchFailure, "missing proxy fence");
}

TEST_F(HopperCheckers, OneThreadsWaitEndsItsWarpgroupsProductsButNotItsLoads) {
  style_ = Style::lone_release;
  expect_sound(16 * kSteps);
  expect_report(Mistake::lone_release_misses_a_load, cudaErrorLaunchFailure,
                "stage released early");
  expect_report(Mistake::releases_early, cudaErrorLaunchFailure, "::pipeline(");
}

TEST_F(HopperCheckers, StoresThatWgmmaReadsNeedAProxyFence) {
  expect_report(Mistake::no_proxy_fence, cudaErrorLaunchFailure, "missing proxy fence");
}

TEST_F(HopperCheckers, AWrongByteCountIsReportedEitherWay) {
  expect_report(Mistake::expects_too_much, cudaErrorLaunchFailure,
                "expects 16400 bytes, and its copies bring 16384");
  expect_report(Mistake::expects_too_little, cudaErrorLaunchFailure, "wrong expect_tx count");
}

TEST_F(HopperCheckers, AStageMustOutlastTheProductThatReadsIt) {
  expect_report(Mistake::releases_early, cudaErrorLaunchFailure, "stage released early");
}

TEST_F(HopperCheckers, AnAccumulatorMustNotBeReadInFlight) {
  expect_report(Mistake::reads_in_flight, cudaErrorLaunchFailure, "accumulator read in flight");
}

TEST_F(HopperCheckers, AWrittenAccumulatorNeedsAWgmmaFence) {
  expect_report(Mistake::no_wgmma_fence, cudaErrorLaunchFailure, "missing wgmma.fence");
}

// Which report it is depends on whether the copy has started.
TEST_F(HopperCheckers, AStageMustBeWaitedFor) {
  expect_report(Mistake::skips_the_wait, cudaErrorLaunchFailure, "::pipeline(");
}

TEST_F(HopperCheckers, WaitingForWhatNeverComesIsADeadlock) {
  expect_report(Mistake::never_releases, cudaErrorLaunchTimeout, "deadlock: waits at the mbarrier");
  expect_report(Mistake::takes_too_many_registers, cudaErrorLaunchTimeout, "deadlock");
}

TEST_F(HopperCheckers, AWarpgroupHasOneDescriptor) {
  expect_report(Mistake::warps_disagree, cudaErrorIllegalInstruction, "warpgroup differ");
}

TEST_F(HopperCheckers, ATensorMapMustBeAlignedAndWithinItsAllocation) {
  CUtensorMap map;
  EXPECT_EQ(encode(map, 4, Tile::kPitch), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(encode(map, 0, Tile::kPitch + 8), CUDA_ERROR_INVALID_VALUE);
  launch(Mistake::none, 8);
  EXPECT_TRUE(reported(cudaErrorIllegalAddress, "out of bounds"));
}

}  // namespace
}  // namespace gpusim
