// Every checker has teeth: a kernel passes, and its twin with one planted mistake is reported.
#include <numeric>

#include "tests/gpusim/tests/support.hpp"

namespace gpusim {
namespace {

constexpr int kThreads = 64;

using Ints = std::vector<int>;

class Checkers : public testing::Test {
 protected:
  static Ints counting() {
    Ints values(kThreads);
    std::iota(values.begin(), values.end(), 0);
    return values;
  }

  // What the kernels below make of it when they are right.
  void expect_swapped(int distance) const {
    Ints expected = counting();
    for (int& value : expected) value ^= distance;
    EXPECT_EQ(out.read(), expected);
  }

  const DeviceArray<int> in{counting()};
  const DeviceArray<int> out{kThreads};
};

enum class Sync { none, warp, block };

__device__ void sync(Sync how) {
  if (how == Sync::warp) __syncwarp();
  if (how == Sync::block) __syncthreads();
}

__global__ void swap(int* out, int distance, Sync after_write, Sync before_reuse) {
  __shared__ volatile int values[kThreads];
  values[threadIdx.x] = static_cast<int>(threadIdx.x);
  sync(after_write);
  out[threadIdx.x] = values[threadIdx.x ^ distance];
  sync(before_reuse);
  values[threadIdx.x] = -2;
}

TEST_F(Checkers, AMissingBarrierBeforeAReadIsARaceThatNamesItsPlace) {
  swap<<<1, kThreads>>>(out.get(), 32, Sync::block, Sync::block);
  expect_swapped(32);
  swap<<<1, kThreads>>>(out.get(), 32, Sync::warp, Sync::block);
  EXPECT_TRUE(reported(cudaErrorLaunchFailure, "shared-memory race"));
  for (const char* part : {"block (0, 0, 0), thread ", "PTX line ", ".shared.", "::swap("}) {
    EXPECT_TRUE(contains(last_report(), part));
  }
}

TEST_F(Checkers, AMissingBarrierBeforeReuseIsARace) {
  swap<<<1, kThreads>>>(out.get(), 32, Sync::block, Sync::warp);
  EXPECT_TRUE(reported(cudaErrorLaunchFailure, "shared-memory race"));
}

TEST_F(Checkers, LanesOfOneWarpNeedSyncwarp) {
  swap<<<1, kThreads>>>(out.get(), 1, Sync::warp, Sync::warp);
  expect_swapped(1);
  swap<<<1, kThreads>>>(out.get(), 1, Sync::none, Sync::warp);
  EXPECT_TRUE(reported(cudaErrorLaunchFailure, "with no barrier since a write by thread"));
  swap<<<1, kThreads>>>(out.get(), 1, Sync::warp, Sync::none);
  EXPECT_TRUE(reported(cudaErrorLaunchFailure, "with no barrier since a read by thread"));
}

// The copy is the older of two groups, so waiting for all but one is enough.
template <int kLeftInFlight>
__global__ void swap_async(int* out, const int* in, Sync after_wait) {
  __shared__ int values[kThreads];
  const auto mine = static_cast<unsigned>(__cvta_generic_to_shared(&values[threadIdx.x]));
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(mine), "l"(in + threadIdx.x));
  asm volatile("cp.async.commit_group; cp.async.commit_group;");
  __syncthreads();
  asm volatile("cp.async.wait_group %0;" ::"n"(kLeftInFlight) : "memory");
  sync(after_wait);
  out[threadIdx.x] = values[threadIdx.x ^ 1];
}

TEST_F(Checkers, AnAsyncCopyNeedsItsWaitAndThenABarrier) {
  swap_async<1><<<1, kThreads>>>(out.get(), in.get(), Sync::block);
  expect_swapped(1);
  swap_async<2><<<1, kThreads>>>(out.get(), in.get(), Sync::block);
  EXPECT_TRUE(reported(cudaErrorLaunchFailure, "missing async wait"));
  swap_async<1><<<1, kThreads>>>(out.get(), in.get(), Sync::none);
  EXPECT_TRUE(reported(cudaErrorLaunchFailure, "shared-memory race"));
}

__global__ void copy(int* out, const int* in) { out[threadIdx.x] = in[threadIdx.x]; }

TEST_F(Checkers, OneElementBeyondABufferIsOutOfBounds) {
  copy<<<1, kThreads>>>(out.get(), in.get());
  expect_swapped(0);
  copy<<<1, kThreads>>>(out.get() + 1, in.get());
  EXPECT_TRUE(reported(cudaErrorIllegalAddress, "thread 63"));
  copy<<<1, kThreads>>>(out.get(), in.get() - 1);
  EXPECT_TRUE(reported(cudaErrorIllegalAddress, "thread 0"));
}

TEST_F(Checkers, AKernelCannotUseFreedOrPageableOrAnotherDevicesMemory) {
  const int* freed = DeviceArray<int>(kThreads).get();
  copy<<<1, 1>>>(out.get(), freed);
  EXPECT_TRUE(reported(cudaErrorIllegalAddress, "out of bounds"));
  const int on_host = 0;
  copy<<<1, 1>>>(out.get(), &on_host);
  EXPECT_TRUE(reported(cudaErrorIllegalAddress, "out of bounds"));
  ASSERT_EQ(cudaSetDevice(1), cudaSuccess);
  copy<<<1, 1>>>(out.get(), in.get());
  EXPECT_TRUE(reported(cudaErrorIllegalAddress, "device 1 touches memory of device 0"));
  ASSERT_EQ(cudaSetDevice(0), cudaSuccess);
}

TEST_F(Checkers, AMisalignedAccessIsReportedAndTheErrorSticks) {
  copy<<<1, 1>>>(out.get(), reinterpret_cast<int*>(reinterpret_cast<char*>(in.get()) + 2));
  EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorMisalignedAddress);
  EXPECT_EQ(cudaGetLastError(), cudaErrorMisalignedAddress);
  EXPECT_EQ(cudaMemset(out.get(), 0, 4), cudaErrorMisalignedAddress);
  EXPECT_TRUE(reported(cudaErrorMisalignedAddress, "misaligned: 4 bytes"));
}

__global__ void __launch_bounds__(kThreads) read_shared(int* out, int index) {
  extern __shared__ int dynamic[];
  *out = dynamic[index];
}

TEST_F(Checkers, SharedMemoryStartsAsNanAndHasBounds) {
  read_shared<<<1, 1, 16>>>(out.get(), 3);
  EXPECT_EQ(out.read()[0], -1);
  read_shared<<<1, 1, 16>>>(out.get(), 4);
  EXPECT_TRUE(reported(cudaErrorIllegalAddress, "4 bytes at 16 in 16 bytes of shared memory"));
}

TEST_F(Checkers, SharedMemoryNeedsTheOptInAndStopsAtTheChipsLimit) {
  constexpr auto kOptIn = cudaFuncAttributeMaxDynamicSharedMemorySize;
  int limit = 0;
  ASSERT_EQ(cudaDeviceGetAttribute(&limit, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0),
            cudaSuccess);
  read_shared<<<1, 1, 48 * 1024 + 1>>>(out.get(), 0);
  EXPECT_TRUE(reported(cudaErrorInvalidValue, "49153 dynamic bytes exceed the 49152"));
  EXPECT_EQ(cudaFuncSetAttribute(read_shared, kOptIn, limit + 1), cudaErrorInvalidValue);
  EXPECT_EQ(cudaFuncSetAttribute(swap, kOptIn, limit), cudaErrorInvalidValue);
  EXPECT_TRUE(reported(cudaErrorInvalidValue, "256 static bytes"));
  EXPECT_EQ(cudaFuncSetAttribute(read_shared, kOptIn, limit), cudaSuccess);
  read_shared<<<1, 1, limit>>>(out.get(), limit / 4 - 1);
  EXPECT_TRUE(reported(cudaSuccess, ""));
}

TEST_F(Checkers, GridsAndBlocksHaveLimits) {
  for (const dim3 grid : {dim3(0), dim3(1, 65536), dim3(1, 1, 65536)}) {
    copy<<<grid, 1>>>(out.get(), in.get());
    EXPECT_TRUE(reported(cudaErrorInvalidConfiguration, "a grid of"));
  }
  copy<<<1, dim3(33, 32)>>>(out.get(), in.get());
  EXPECT_TRUE(reported(cudaErrorInvalidConfiguration, "a block of (33, 32, 1)"));
  read_shared<<<1, kThreads + 1, 4>>>(out.get(), 0);
  EXPECT_TRUE(reported(cudaErrorInvalidConfiguration, "a block of (65, 1, 1)"));
}

__global__ void shuffle_in_one_half(int* out, unsigned members) {
  if (threadIdx.x < 16) out[threadIdx.x] = __shfl_xor_sync(members, threadIdx.x, 1);
  __syncthreads();
}

__global__ void wait_by_warp(int distance) {
  asm volatile("bar.sync %0;" ::"r"(threadIdx.x / 32 * distance));
}

TEST_F(Checkers, WaitingForThreadsThatWaitElsewhereIsADeadlock) {
  shuffle_in_one_half<<<1, 32>>>(out.get(), 0xffff);
  wait_by_warp<<<1, kThreads>>>(0);
  EXPECT_EQ(out.read()[2], 3);
  shuffle_in_one_half<<<1, 32>>>(out.get(), 0xffffffff);
  EXPECT_TRUE(reported(cudaErrorLaunchTimeout, "deadlock: lanes"));
  wait_by_warp<<<1, kThreads>>>(1);
  EXPECT_TRUE(reported(cudaErrorLaunchTimeout, "deadlock: waits at barrier"));
}

__global__ void load_matrix(int* out, int row_bytes) {
  int word = 0;
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];"
               : "=r"(word)
               : "r"(threadIdx.x * row_bytes));
  *out = word;
}

TEST_F(Checkers, LdmatrixNeedsAWholeWarpAndAlignedRows) {
  load_matrix<<<1, 32, 128>>>(out.get(), 16);
  EXPECT_TRUE(reported(cudaSuccess, ""));
  load_matrix<<<1, 16, 128>>>(out.get(), 16);
  EXPECT_TRUE(reported(cudaErrorIllegalInstruction, "needs the whole warp"));
  load_matrix<<<1, 32, 128>>>(out.get(), 8);
  EXPECT_TRUE(reported(cudaErrorMisalignedAddress, "thread 1,"));
}

__global__ void sleep_if(bool wanted) {
  if (wanted) __nanosleep(1);
}

TEST_F(Checkers, AFormThatIsNotModelledIsReportedEvenIfItIsNotReached) {
  sleep_if<<<1, 1>>>(false);
  EXPECT_TRUE(reported(cudaErrorIllegalInstruction, "nanosleep"));
  const std::vector<std::string> forms = unmodelled_forms();
  ASSERT_EQ(forms.size(), 1U);
  EXPECT_TRUE(contains(forms[0], "sleep_if"));
}

void launch_on(const char* architecture) {
  setenv("RINGBENCH_SIM_ARCH", architecture, 1);
  wait_by_warp<<<1, 1>>>(0);
  std::_Exit(cudaGetLastError());
}

TEST(CheckersDeathTest, AChipOlderThanThePtxCannotLaunchIt) {
  testing::FLAGS_gtest_death_test_style = "threadsafe";  // a new process, so a new machine
  EXPECT_EXIT(launch_on("90"), testing::ExitedWithCode(cudaSuccess), "");
  EXPECT_EXIT(launch_on("75"), testing::ExitedWithCode(cudaErrorNoKernelImageForDevice), "");
  EXPECT_EXIT(launch_on("70"), testing::ExitedWithCode(1), "=70 is not 75, 80, 86, 89, 90 or 100");
}

// Reads a column of shared memory before, between and after two products.
__global__ void read_column(int* out, int stride) {
  __shared__ volatile int values[32 * 33];
  for (int i = 0; i < 3; ++i) {
    float sum = 0;
    *out = values[threadIdx.x * stride];
    if (i == 2) break;
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %0, %0, %0}, {%1, %1, %1, %1}, "
        "{%1, %1}, {%0, %0, %0, %0};"
        : "+f"(sum)
        : "r"(0));
  }
}

TEST_F(Checkers, BankConflictsAreCountedAndThoseBetweenProductsApart) {
  const std::pair<int, int> cases[] = {{0, 0}, {1, 0}, {2, 1}, {32, 31}, {33, 0}};
  for (const auto& [stride, conflicts] : cases) {
    reset_counters();
    read_column<<<1, 32>>>(out.get(), stride);
    ASSERT_EQ(cudaDeviceSynchronize(), cudaSuccess);
    const KernelCounters launch = counters().at(0);
    EXPECT_EQ(launch.bank_conflicts, 3 * conflicts);
    EXPECT_EQ(launch.main_loop_conflicts, conflicts);
    EXPECT_EQ(launch.sites.empty(), conflicts == 0);
  }
}

TEST_F(Checkers, LdmatrixRowsThatShareBanksConflict) {
  reset_counters();
  for (const int row_bytes : {128, 144}) load_matrix<<<1, 32, 2048>>>(out.get(), row_bytes);
  ASSERT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  EXPECT_EQ(counters().at(0).bank_conflicts, 7);
  EXPECT_EQ(counters().at(1).bank_conflicts, 0);
}

__global__ void count(int* counter) { atomicAdd(counter, 1); }

TEST_F(Checkers, AtomicsOnTwoStreamsDoNotRaceWithEachOtherButDoWithAStore) {
  const Stream first = make_stream();
  const Stream second = make_stream();
  count<<<1, 1, 0, first.get()>>>(in.get());
  count<<<1, 1, 0, second.get()>>>(in.get());
  ASSERT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  EXPECT_EQ(in.read()[0], 2);

  count<<<1, 1, 0, first.get()>>>(in.get());
  cudaMemsetAsync(in.get(), 0, sizeof(int), second.get());
  EXPECT_TRUE(reported(cudaErrorLaunchFailure, "stream race"));
}

}  // namespace
}  // namespace gpusim
