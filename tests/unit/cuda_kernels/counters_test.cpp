// What the simulator counts while the plain kernels run one head of 4,096 causal tokens.
#include <gtest/gtest.h>

#include "tests/gpusim/gpusim.hpp"
#include "tests/support/attention_case.hpp"
#include "tests/unit/cuda_kernels/gpu.hpp"

namespace ringbench::cuda {
namespace {

constexpr int64_t kTokens = 4096;

class Counters : public testing::TestWithParam<int64_t> {
 protected:
  Tensor rows(DType dtype) { return trial_.normal(dtype, made_.block.q.shape, test::Layout::bshd); }
  float* per_row(float value) { return trial_.array(std::vector<float>(kTokens, value)); }

  // A visible pair needs `products` dot products.
  void expect_lean(const Launch& launch, int products) {
    gpusim::reset_counters();
    std::ignore = trial_.judge(launch, runner());  // the results are other tests' business
    ASSERT_EQ(gpusim::counters().size(), 1);
    const gpusim::KernelCounters counted = gpusim::counters().front();
    const double needed = products * 2.0 * GetParam() * kTokens * (kTokens + 1) / 2;
    std::cout << counted.mma_flops / needed << " times the visible pairs' work, "
              << counted.bank_conflicts << " bank conflicts\n";
    EXPECT_GE(counted.mma_flops, needed);
    EXPECT_LE(counted.mma_flops, 1.1 * needed);
    EXPECT_EQ(counted.bank_conflicts, 0);
  }

  test::Trial trial_{0};
  test::MadeBlock made_ = test::make_block(trial_, {.queries = kTokens,
                                                    .keys = kTokens,
                                                    .dim = GetParam(),
                                                    .value_dim = GetParam(),
                                                    .intervals = test::Intervals::causal});
};

TEST_P(Counters, Forward) {
  expect_lean(Attend{.block = made_.block, .result = {rows(DType::bf16), per_row(0)}}, 2);
}

TEST_P(Counters, Backward) {
  expect_lean(AttendBackward{made_.block, made_.transposed, rows(DType::bf16), per_row(9),
                             per_row(0), rows(DType::fp32), rows(DType::fp32), rows(DType::fp32)},
              5);
}

INSTANTIATE_TEST_SUITE_P(Dim, Counters, testing::Values(64, 128),
                         testing::PrintToStringParamName());

TEST(Simulator, ModelsEveryInstruction) {
  EXPECT_EQ(gpusim::unmodelled_forms(), std::vector<std::string>{});
}

}  // namespace
}  // namespace ringbench::cuda
