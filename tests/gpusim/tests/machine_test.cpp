// The environment chooses the machine and the schedule.
#include <sys/mman.h>

#include <cstring>
#include <set>

#include "tests/gpusim/tests/processes.hpp"
#include "tests/gpusim/tests/support.hpp"

namespace gpusim {
namespace {

cudaDeviceProp properties(int device) {
  cudaDeviceProp result{};
  EXPECT_EQ(cudaGetDeviceProperties(&result, device), cudaSuccess);
  return result;
}

void expect_devices(const std::string& assignment, cudaError_t error, int expected) {
  with_environment({assignment}, [&] {
    int count = 0;
    EXPECT_EQ(cudaGetDeviceCount(&count), error) << assignment;
    EXPECT_EQ(count, expected) << assignment;
    EXPECT_NE(cudaSetDevice(expected), cudaSuccess);
  });
}

TEST(Machine, HasTheGpusThatAreAskedForAndVisible) {
  expect_devices("RINGBENCH_SIM_GPUS=8", cudaSuccess, 8);
  expect_devices("RINGBENCH_SIM_GPUS=0", cudaErrorNoDevice, 0);
  expect_devices("CUDA_VISIBLE_DEVICES=", cudaErrorNoDevice, 0);
  expect_devices("CUDA_VISIBLE_DEVICES=3,1", cudaSuccess, 2);
  expect_devices("CUDA_VISIBLE_DEVICES=0,9,1", cudaSuccess, 1);
}

TEST(Machine, AGpuCanBeChosenByItsUuid) {
  with_environment({"CUDA_VISIBLE_DEVICES=GPU-a2c7ec11-365b,0"}, [] {
    EXPECT_EQ(std::memcmp(properties(0).uuid.bytes, "\xa2\xc7\xec\x11\x36\x5b", 6), 0);
    EXPECT_NE(properties(1).uuid.bytes[0], properties(0).uuid.bytes[0]);
  });
}

TEST(Machine, WithoutADriverItsVersionIsZero) {
  expect_devices("RINGBENCH_SIM_DRIVER=0", cudaErrorInsufficientDriver, 0);
  with_environment({"RINGBENCH_SIM_DRIVER=0"}, [] {
    int version = -1;
    EXPECT_EQ(cudaDriverGetVersion(&version), cudaSuccess);
    EXPECT_EQ(version, 0);
  });
}

TEST(Machine, TheArchitectureSetsTheLimits) {
  with_environment({"RINGBENCH_SIM_ARCH=86", "RINGBENCH_SIM_SMS=3"}, [] {
    const cudaDeviceProp chip = properties(0);
    EXPECT_STREQ(chip.name, "Simulated sm_86");
    EXPECT_EQ(chip.major * 10 + chip.minor, 86);
    EXPECT_EQ(chip.sharedMemPerBlockOptin, 101376U);
    EXPECT_EQ(chip.multiProcessorCount, 3);
  });
}

TEST(Machine, MemoryRunsOutAndComesBack) {
  with_environment({"RINGBENCH_SIM_MEMORY=1000"}, [] {
    void* first = nullptr;
    void* second = nullptr;
    EXPECT_EQ(cudaMalloc(&first, 600), cudaSuccess);
    EXPECT_EQ(cudaMalloc(&second, 600), cudaErrorMemoryAllocation);
    EXPECT_EQ(cudaFree(first), cudaSuccess);
    EXPECT_EQ(cudaFree(first), cudaErrorInvalidValue);
    EXPECT_EQ(cudaMalloc(&second, 600), cudaSuccess);
  });
}

TEST(MachineDeathTest, TheHostCannotReadDeviceMemory) {
  EXPECT_EXIT(std::printf("%d", *DeviceArray<int>(1).get()), testing::KilledBySignal(SIGSEGV), "");
}

// Two streams write one byte of pinned memory, which the race detector leaves alone.
char last_writer() {
  char* byte = nullptr;
  EXPECT_EQ(cudaHostAlloc(reinterpret_cast<void**>(&byte), 1, 0), cudaSuccess);
  const Stream streams[] = {make_stream(), make_stream()};
  cudaMemsetAsync(byte, 'a', 1, streams[0].get());
  cudaMemsetAsync(byte, 'b', 1, streams[1].get());
  EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  return *byte;
}

TEST(Machine, TheSeedChoosesTheOrderOfStreams) {
  constexpr int kSeeds = 16;
  auto* writers = static_cast<char*>(
      mmap(nullptr, kSeeds, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  for (int seed = 0; seed < kSeeds; ++seed) {
    with_environment({"RINGBENCH_SIM_SEED=" + std::to_string(seed)},
                     [&] { writers[seed] = last_writer(); });
  }
  EXPECT_EQ(std::set(writers, writers + kSeeds), std::set({'a', 'b'}));
  munmap(writers, kSeeds);
}

}  // namespace
}  // namespace gpusim
