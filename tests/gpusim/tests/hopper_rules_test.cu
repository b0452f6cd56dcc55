// What sm_90a allows or settles that the manual leaves open, and that FlashAttention-3 relies on.
//
// The simulator grants three such things:
// - elect.sync picks lane 0, under the default seed and other multiples of 32. The tests run
//   ringbench's own kernels under other seeds too.
// - A named barrier counts arrivals, so a warp may bar.arrive and then bar.sync within one phase.
// - One warp's wgmma.wait_group ends the product's reads of shared memory for its whole warpgroup.
#include <cstdlib>

#include "kernels/cuda/hopper/tile.cuh"
#include "tests/gpusim/tests/support.hpp"

namespace gpusim {
namespace {

using namespace ringbench::cuda;

// The lanes from 8 to 15 elect a second one among themselves.
__global__ void elect_lanes(uint32_t* out) {
  if (ptx::elect_one()) out[0] = threadIdx.x;
  if (threadIdx.x / 8 != 1) return;
  asm volatile("{ .reg .pred p; elect.sync %0|p, 0xff00; }" : "=r"(out[1]));
}

// CTest runs this under two seeds.
TEST(HopperRules, TheSeedElectsALaneAndByDefaultTheFirst) {
  const char* seed = std::getenv("RINGBENCH_SIM_SEED");
  const uint32_t lane = seed == nullptr ? 0 : std::stoull(seed) % 32;
  const DeviceArray<uint32_t> out(2);
  elect_lanes<<<3, 32>>>(out.get());
  EXPECT_EQ(out.read(), std::vector({lane, lane / 8 == 1 ? lane : 8}));
}

// Each of two warps leaves a number and arrives. The second then waits, as a third arrival.
__global__ void arrive_then_sync(int* out, bool counts_too_few) {
  volatile int* values = reinterpret_cast<int*>(swizzled_memory());
  const int threads = counts_too_few ? 64 : 96;
  const int warp = warp_index();
  values[warp] = warp + 1;
  if (warp == 1 || !counts_too_few) {
    asm volatile("bar.arrive 1, %0;" ::"r"(threads) : "memory");
  }
  if (warp == 0) return;
  asm volatile("bar.sync 1, %0;" ::"r"(threads) : "memory");
  *out = values[0] + values[1];
}

TEST(HopperRules, ABarrierCountsArrivalsAndOrdersOnlyThoseWhoMadeThem) {
  for (int schedule = 0; schedule < 6; ++schedule) {
    const DeviceArray<int> out(1);
    arrive_then_sync<<<1, 64, 8>>>(out.get(), false);
    EXPECT_EQ(out.read()[0], 3);
    arrive_then_sync<<<1, 64, 8>>>(out.get(), true);
    EXPECT_TRUE(reported(cudaErrorLaunchFailure, "shared-memory race"));
  }
}

__global__ void read_shared_at(uint32_t* out, int offset, uint32_t block) {
  uint32_t address = 0;
  asm("mapa.shared::cluster.u32 %0, %1, %2;"
      : "=r"(address)
      : "r"(shared_address(offset)), "r"(block));
  out[0] = address;
  asm volatile("ld.shared.b32 %0, [%1];" : "=r"(out[1]) : "r"(address));
}

TEST(HopperRules, SharedMemoryStartsAt1024InAClusterOfOneBlock) {
  const DeviceArray<uint32_t> out(2);
  read_shared_at<<<1, 1, 16>>>(out.get(), 12, 0);
  EXPECT_EQ(out.read()[0], 1024U + 12);
  for (const int offset : {-4, 16}) {
    read_shared_at<<<1, 1, 16>>>(out.get(), offset, 0);
    EXPECT_TRUE(reported(cudaErrorIllegalAddress, "16 bytes of shared memory that start at 1024"));
  }
  read_shared_at<<<1, 1, 16>>>(out.get(), 0, 1);
  EXPECT_TRUE(reported(cudaErrorIllegalAddress, "block 1 of a cluster of 1"));
}

}  // namespace
}  // namespace gpusim
