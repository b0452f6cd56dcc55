// The interpreter against the host: one function is compiled for both and must give the same bits.
#include <cuda_bf16.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "kernels/random.hpp"
#include "tests/gpusim/tests/support.hpp"

namespace gpusim {
namespace {

using ringbench::bits_as;
using Words = std::vector<uint64_t>;

// Edge values meet each other, and the rest are random and of every length.
Words operands(size_t period) {
  const Words edges = {0, 1, 31, 32, 0x7fffffff, 0x80000000, 0xffffffff, 1ULL << 63, ~0ULL};
  std::mt19937_64 random(period);
  Words words(1000);
  for (size_t i = 0; i < words.size(); ++i) {
    const auto value = static_cast<int64_t>(random());
    words[i] = i < 81 ? edges[i / period % edges.size()] : value >> random() % 64;
  }
  return words;
}

template <class Function>
__global__ void apply(uint64_t* results, const uint64_t* a, const uint64_t* b, unsigned count) {
  const unsigned i = (blockIdx.x * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  if (i < count) results[i] = Function()(a[i], b[i]);
}

template <class Function>
void expect_as_on_host(uint64_t tolerance = 0) {
  const Words a = operands(1);
  const Words b = operands(9);
  const DeviceArray<uint64_t> results(a.size());
  apply<Function>
      <<<15, dim3(10, 7)>>>(results.get(), DeviceArray(a).get(), DeviceArray(b).get(), a.size());
  const Words actual = results.read();
  for (size_t i = 0; i < a.size(); ++i) {
    const uint64_t expected = Function()(a[i], b[i]);
    ASSERT_LE(std::max(actual[i], expected) - std::min(actual[i], expected), tolerance)
        << std::hex << a[i] << ' ' << b[i];
  }
}

// One word that depends on every bit of the values.
template <class... Values>
__host__ __device__ uint64_t digest(Values... values) {
  uint64_t key = 0;
  ((key = ringbench::derive(key, static_cast<int64_t>(values))), ...);
  return key;
}

template <class T>
struct Integers {
  __host__ __device__ uint64_t operator()(uint64_t x, uint64_t y) const {
    const auto a = static_cast<T>(x);
    const auto b = static_cast<T>(y);
    const T divisor = b == 0 || b == T(-1) ? 3 : b;
    const int shift = static_cast<int>(y % (8 * sizeof(T)));
    return digest(T(x + y), T(x - y), T(x * y), a / divisor, a % divisor, a / 7, a >> shift,
                  T(x << shift), a < b ? a : b, a > b, a <= 5, ~a ^ (a & b), a >> 3 & 0x1f,
                  static_cast<int8_t>(a), static_cast<uint8_t>(b), uint64_t(a) * uint64_t(b),
                  bits_as<uint32_t>(static_cast<float>(a)));
  }
};

TEST(Instructions, IntegersOfEveryWidthMatchTheHost) {
  expect_as_on_host<Integers<int16_t>>();
  expect_as_on_host<Integers<uint16_t>>();
  expect_as_on_host<Integers<int32_t>>();
  expect_as_on_host<Integers<uint32_t>>();
  expect_as_on_host<Integers<int64_t>>();
  expect_as_on_host<Integers<uint64_t>>();
}

// From -16 to 16.
__host__ __device__ float real(uint64_t x) {
  return static_cast<float>(static_cast<int32_t>(digest(x))) * 0x1p-27F;
}

template <class... Floats>
__host__ __device__ uint64_t digest_bits(Floats... values) {
  return digest(bits_as<uint32_t>(values)...);
}

// The host's side of the bf16 conversions is NVIDIA's own.
struct Floats {
  __host__ __device__ uint64_t operator()(uint64_t x, uint64_t y) const {
    const float a = real(x);
    const float b = real(y);
    const float odd = x % 3 == 0 ? NAN : a;
    const __nv_bfloat162 pair = __floats2bfloat162_rn(a, b);
    return digest_bits(fmaf(a, b, a), a / b, sqrtf(fabsf(a)), fmaxf(odd, b), fminf(b, odd),
                       copysignf(a, b), floorf(a), ceilf(a), rintf(a), static_cast<int>(b),
                       __low2float(pair), __high2float(pair), __half2float(__float2half_rn(a * b)),
                       odd < b ? 1 : 0, !(odd >= b) ? a : b, static_cast<float>(a / double{b}));
  }
};

TEST(Instructions, FloatsAndConversionsMatchTheHost) { expect_as_on_host<Floats>(); }

template <int kWhich>
struct Transcendental {
  __host__ __device__ uint64_t operator()(uint64_t x, uint64_t) const {
    const float a = real(x);
    return bits_as<uint32_t>(kWhich == 0   ? expf(5 * a)
                             : kWhich == 1 ? logf(fabsf(a))
                                           : tanhf(a / 4));
  }
};

TEST(Instructions, ExpLogAndTanhAreWithinAFewUlps) {
  expect_as_on_host<Transcendental<0>>(3);
  expect_as_on_host<Transcendental<1>>(3);
  expect_as_on_host<Transcendental<2>>(3);
}

// Each lane takes its own way through nested loops, over an array in local memory.
struct Divergent {
  __host__ __device__ uint64_t operator()(uint64_t x, uint64_t y) const {
    int16_t visits[13] = {};
    for (uint64_t n = x % 100 + 1; n != 1; n = n % 2 == 0 ? n / 2 : 3 * n + 1) {
      if (n == y % 64) return n;
      for (uint64_t i = 0; i < n % 4; ++i) --visits[(n + i) % 13];
    }
    return digest(visits[x % 13], visits[y % 13]);
  }
};

TEST(Instructions, LanesThatDivergeKeepTheirOwnState) { expect_as_on_host<Divergent>(); }

template <class Function>
__global__ void in_each_lane(uint32_t* results) {
  results[threadIdx.x] = Function()(threadIdx.x);
}

template <class Function>
std::vector<uint32_t> run_lanes(int count) {
  const DeviceArray<uint32_t> results(count);
  in_each_lane<Function><<<1, count>>>(results.get());
  return results.read();
}

struct BitTricks {
  __device__ uint32_t operator()(uint32_t lane) const {
    uint32_t r = 0x8765f321;
    if (lane == 0) asm("prmt.b32 %0, %0, 0x44332211, 0x7b40;" : "+r"(r));
    if (lane == 1) asm("bfe.s32 %0, %0, 8, 8;" : "+r"(r));
    if (lane == 2) asm("bfe.u32 %0, %0, 28, 8;" : "+r"(r));
    if (lane == 3) asm("bfi.b32 %0, 0xabc, %0, 4, 8;" : "+r"(r));
    if (lane == 4) asm("lop3.b32 %0, 0xffff0000, %0, 0x11111111, 0xca;" : "+r"(r));
    if (lane == 5) asm("shf.l.wrap.b32 %0, %0, 0x12, 36;" : "+r"(r));
    if (lane == 6) asm("shr.s32 %0, %0, 40;" : "+r"(r));
    if (lane == 7) asm("{.reg .b16 l, h; mov.b32 {l, h}, %0; mov.b32 %0, {h, l};}" : "+r"(r));
    return r;
  }
};

struct RareForms {
  __device__ uint32_t operator()(uint32_t lane) const {
    uint32_t r = 1;  // as a float, the least subnormal number
    if (lane == 0) asm("dp2a.lo.u32.u32 %0, 0x00030100, 0xffff0502, %0;" : "+r"(r));
    if (lane == 1) {
      asm("{.reg .pred p; setp.gt.f32 p, %0, 0f00000000; selp.u32 %0, 7, 8, p;}" : "+r"(r));
    }
    if (lane == 2) {
      asm("{.reg .pred p; setp.gt.ftz.f32 p, %0, 0f00000000; selp.u32 %0, 7, 8, p;}" : "+r"(r));
    }
    return r;
  }
};

TEST(Instructions, DotProductsAndFlushingComparisonsFollowTheManual) {
  EXPECT_EQ(run_lanes<RareForms>(3), std::vector<uint32_t>({1 + 0x100 * 2 + 3 * 5, 7, 8}));
}

// The least and the largest subnormal number, as the kernels' widening of fp8 multiplies them.
struct SubnormalPairs {
  __device__ uint32_t operator()(uint32_t lane) const {
    uint32_t r = 0x80008000;
    if (lane == 0)
      asm("fma.rn.bf16x2 %0, %1, %2, %0;" : "+r"(r) : "r"(0x807f0001), "r"(0x7b807b80));
    if (lane == 1) asm("fma.rn.f16x2 %0, %1, %2, %0;" : "+r"(r) : "r"(0x83ff0001), "r"(0x64006400));
    return r;
  }
};

TEST(Instructions, ProductsOfHalvesKeepSubnormalFactors) {
  EXPECT_EQ(run_lanes<SubnormalPairs>(2), std::vector<uint32_t>({0xbc7e3900, 0xabfe0400}));
}

TEST(Instructions, BitFieldsAndPermutesFollowTheManual) {
  const std::vector<uint32_t> expected = {0x44ff1121, 0xfffffff3, 0x8,        0x8765fbc1,
                                          0x87651111, 0x128,      0xffffffff, 0xf3218765};
  EXPECT_EQ(run_lanes<BitTricks>(8), expected);
}

// In segments of four lanes, after the lanes have been apart. A hexadecimal digit for each result.
struct Exchanges {
  __device__ uint32_t operator()(uint32_t lane) const {
    uint32_t mine = 0;
    for (uint32_t i = 0; i < lane; ++i) asm volatile("add.u32 %0, %0, 1;" : "+r"(mine));
    return __ballot_sync(0xff, mine % 3 == 0) << 24 | __any_sync(0xff, mine == 7) << 20 |
           __all_sync(0xff, mine < 7) << 16 | __shfl_sync(0xff, mine, 2, 4) << 12 |
           __shfl_up_sync(0xff, mine, 1, 4) << 8 | __shfl_down_sync(0xff, mine, 1, 4) << 4 |
           __shfl_xor_sync(0xff, mine, 3, 4);
  }
};

TEST(Instructions, ShufflesAndVotesBringLanesBackTogether) {
  const std::vector<uint32_t> expected = {0x49102013, 0x49102022, 0x49102131, 0x49102230,
                                          0x49106457, 0x49106466, 0x49106575, 0x49106674};
  EXPECT_EQ(run_lanes<Exchanges>(8), expected);
}

struct Weights {
  int8_t padding;
  float values[100];
};

// `source` is a generic pointer into the parameters in some lanes and shared memory in others.
__global__ void add_up(float* total, const __grid_constant__ Weights weights) {
  __shared__ float doubled[100];
  doubled[threadIdx.x] = 2 * weights.values[threadIdx.x];
  const float* volatile source = threadIdx.x % 2 == 0 ? weights.values : doubled;
  atomicAdd(total, source[threadIdx.x]);
}

TEST(Instructions, EveryBlockRunsOnceAndGenericPointersReachEverySpace) {
  Weights weights{};
  std::fill_n(weights.values, 100, 1.0F);
  const DeviceArray total(std::vector{0.0F});
  add_up<<<dim3(2, 3, 4), 100>>>(total.get(), weights);
  EXPECT_EQ(total.read()[0], 24 * 150);
}

__global__ void take_turns(unsigned* turns, volatile unsigned* progress) {
  turns[1 + blockIdx.x] = atomicAdd(turns, 1);
  atomicMax(turns + 1 + gridDim.x, blockIdx.x);
  *progress = gridDim.x;
}

TEST(Instructions, BlocksRunOutOfOrderAndReachMappedHostMemory) {
  constexpr unsigned kBlocks = 1009;
  const DeviceArray turns(std::vector<unsigned>(kBlocks + 2));
  unsigned* progress = nullptr;
  unsigned* mapped = nullptr;
  ASSERT_EQ(cudaHostAlloc(&progress, sizeof(unsigned), cudaHostAllocMapped), cudaSuccess);
  ASSERT_EQ(cudaHostGetDevicePointer(&mapped, progress, 0), cudaSuccess);
  take_turns<<<kBlocks, 1>>>(turns.get(), mapped);
  const std::vector<unsigned> taken = turns.read();
  EXPECT_FALSE(std::is_sorted(taken.begin() + 1, taken.end() - 1));
  EXPECT_EQ(taken.front(), kBlocks);
  EXPECT_EQ(taken.back(), kBlocks - 1);
  EXPECT_EQ(*progress, kBlocks);
  EXPECT_EQ(cudaFreeHost(progress), cudaSuccess);
}

}  // namespace
}  // namespace gpusim
