// A simulator written beside a kernel can share its misreading of PTX; CuTe's atoms cannot.
#include <random>

#include "tests/gpusim/isa/halves.hpp"
#include "tests/gpusim/tests/calibration_gemms.hpp"
#include "tests/gpusim/tests/calibration_hopper.hpp"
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

template <class Format>
void expect_exact_products(void (*launch)(const HopperGemms&), int width, HopperGemms gemms) {
  const std::vector<uint16_t> source = random_matrix<Format>(gemms.rows * 3 * gemms.columns);
  const auto at = [&](int head, int row, int column) {
    row += gemms.first_row;
    const bool real = row >= 0 && row < gemms.rows && column < gemms.columns;
    return real ? Format::widen(source[(row * 3 + head) * gemms.columns + column]) : 0.0F;
  };
  std::vector<float> a_by_b(kHopperRows * kHopperTile);
  std::vector<float> a_by_v(kHopperRows * width);
  for (int m = 0; m < kHopperRows; ++m) {
    for (int k = 0; k < kHopperTile; ++k) {
      const float a = at(0, kHopperRows + m, k);
      for (int n = 0; n < kHopperTile; ++n) a_by_b[m * kHopperTile + n] += a * at(1, n, k);
      for (int n = 0; n < width; ++n) a_by_v[m * width + n] += a * at(2, k, n);
    }
  }

  const DeviceArray device_source(source);
  const DeviceArray<float> first(a_by_b.size());
  const DeviceArray<float> second(a_by_v.size());
  const DeviceArray differing(std::vector{0});
  gemms.source = device_source.get();
  gemms.a_by_b = first.get();
  gemms.a_by_v = second.get();
  gemms.differing_descriptors = differing.get();
  reset_counters();
  launch(gemms);
  EXPECT_EQ(first.read(), a_by_b);
  EXPECT_EQ(second.read(), a_by_v);
  EXPECT_EQ(differing.read()[0], 0);
  ASSERT_EQ(counters().size(), 1U);
  EXPECT_EQ(counters()[0].mma_flops, 2 * kHopperRows * kHopperTile * (kHopperTile + width));
}

void expect_exact_products(const HopperGemms& gemms) {
  expect_exact_products<Bf16>(launch_bf16_gemms_of_width_128, 128, gemms);
  expect_exact_products<Fp16>(launch_fp16_gemms_of_width_64, 64, gemms);
}

TEST(Calibration, WgmmaOverCutesLayoutsIsExact) {
  expect_exact_products({.rows = 128, .columns = 128});
}

TEST(Calibration, WgmmaOverCutesTmaIsExact) {
  expect_exact_products({.rows = 200, .columns = 128, .first_row = 37, .by_tma = true});
}

TEST(Calibration, TmaGivesZerosOnEverySideOfATensor) {
  expect_exact_products({.rows = 100, .columns = 88, .first_row = -11, .by_tma = true});
}

}  // namespace
}  // namespace gpusim
