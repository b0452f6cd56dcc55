// A simulator written beside a kernel can share its misreading of PTX; CuTe's atoms cannot.
#include <random>

#include "tests/gpusim/isa/halves.hpp"
#include "tests/gpusim/tests/calibration_gemms.hpp"
#include "tests/gpusim/tests/support.hpp"

namespace gpusim {
namespace {

constexpr int kM = 128;
constexpr int kN = 192;
constexpr int kK = 256;
constexpr int kRealRows = 101;

// Small multiples of 1/8, so that every sum is exact in any order.
template <class Format>
std::vector<uint16_t> random_matrix(int size) {
  std::mt19937 random(size);
  std::vector<uint16_t> matrix(size);
  for (uint16_t& x : matrix) x = Format::narrow(static_cast<float>(random() % 255) / 8 - 16);
  return matrix;
}

template <class Format>
void expect_exact_product(void (*launch)(const Gemm&), int b_stride_n, int b_stride_k) {
  const std::vector<uint16_t> a = random_matrix<Format>(kRealRows * kK);
  const std::vector<uint16_t> b = random_matrix<Format>(kN * kK);
  std::vector<float> expected(kM * kN);
  for (int i = 0; i < kRealRows * kN; ++i) {
    for (int k = 0; k < kK; ++k) {
      expected[i] += Format::widen(a[i / kN * kK + k]) *
                     Format::widen(b[i % kN * b_stride_n + k * b_stride_k]);
    }
  }

  const DeviceArray device_a(a);
  const DeviceArray device_b(b);
  const DeviceArray<float> c(expected.size());
  reset_counters();
  launch({device_a.get(), device_b.get(), c.get(), kM, kN, kK, kRealRows});
  EXPECT_EQ(c.read(), expected);
  ASSERT_EQ(counters().size(), 1U);
  EXPECT_EQ(counters()[0].mma_flops, 2 * kM * kN * kK);
  EXPECT_EQ(counters()[0].bank_conflicts, 0) << "CuTe's 128-byte swizzle has none";
}

TEST(Calibration, Bf16GemmOverPlainLdmatrixIsExact) {
  expect_exact_product<Bf16>(launch_bf16_gemm, kK, 1);
}

TEST(Calibration, Fp16GemmOverTransposingLdmatrixIsExact) {
  expect_exact_product<Fp16>(launch_fp16_gemm, 1, kN);
}

}  // namespace
}  // namespace gpusim
