// What the simulator counts on one KV head of 4,096 tokens, causal but for decode.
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

  // Of the launch's first kernel. Its results are other tests' business.
  gpusim::KernelCounters count(const Launch& launch) {
    gpusim::reset_counters();
    std::ignore = trial_.judge(launch, runner());
    return gpusim::counters().at(0);
  }

  // A visible pair needs `products` dot products.
  void expect_lean(const Launch& launch, int products) {
    const gpusim::KernelCounters counted = count(launch);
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

// The work of one tile of 16 rows shows that the keys went through once for all of them.
TEST_P(Counters, DecodeOfAGroup) {
  constexpr int kGroup = 16;
  const Block block = test::make_block(trial_, {.keys = kTokens,
                                                .heads = kGroup,
                                                .group = kGroup,
                                                .dim = GetParam(),
                                                .value_dim = GetParam()})
                          .block;
  const State result{trial_.blank(DType::bf16, block.q.shape, test::Layout::bshd), per_row(0)};
  const gpusim::KernelCounters counted = count(Attend{.block = block, .result = result});
  EXPECT_EQ(counted.mma_flops, 4 * GetParam() * kGroup * kTokens);
  EXPECT_EQ(counted.bank_conflicts, 0);
}

INSTANTIATE_TEST_SUITE_P(Dim, Counters, testing::Values(64, 128),
                         testing::PrintToStringParamName());

// The attention kernel reads each stored byte of the cache once, 16 bytes at a time, and multiplies
// one tile of rows by each key. `padded_width` is the columns of K and V that it multiplies.
void expect_one_pass(const test::AttentionCase& c, int64_t padded_width) {
  SCOPED_TRACE(test::describe(c));
  test::Trial trial(0);
  Block block = test::make_block(trial, c).block;
  if (c.page_size > 0) block = test::with_pages(trial, block, c.page_size, c.layout);
  const State result{trial.blank(c.dtype, {1, c.queries, c.heads, c.value_dim}, c.layout),
                     trial.blank_floats(c.queries * c.heads)};
  gpusim::reset_counters();
  std::ignore = trial.judge(Attend{.block = block, .result = result}, runner());
  const gpusim::KernelCounters counted = gpusim::counters().at(0);

  const int64_t rows = c.queries * c.heads;
  int64_t bytes = c.keys * c.dim * size_of(block.k.dtype);
  if (!c.latent) bytes += c.keys * c.value_dim * size_of(block.v.dtype);
  // The large kernel loads its queries straight into registers.
  if (c.dim <= 256) bytes += counted.blocks * rows * c.dim * size_of(c.dtype);
  EXPECT_EQ(counted.async_copy_bytes, bytes);
  EXPECT_EQ(counted.async_copy_bytes, 16 * counted.async_copies);
  EXPECT_EQ(counted.mma_flops, 2 * rows * c.keys * padded_width);
  EXPECT_EQ(counted.bank_conflicts, 0);
}

TEST(CacheCounters, DecodeReadsLatentKeysOnceAndFp8AsBytes) {
  for (const int64_t dim : {64, 128, 256, 576}) {
    const int64_t value_dim = std::min(dim, kMaxValueDim);
    for (const bool fp8 : {false, true}) {
      for (const bool latent : {false, true}) {
        expect_one_pass({.keys = 256,
                         .heads = 16,
                         .group = 16,
                         .dim = dim,
                         .value_dim = value_dim,
                         .page_size = 16,
                         .fp8 = fp8,
                         .latent = latent},
                        dim + value_dim);
      }
    }
  }
}

TEST(CacheCounters, ThirtyTwoLatentQueriesShareOnePass) {
  expect_one_pass({.queries = 32, .keys = 128, .dim = 576, .value_dim = 512, .latent = true},
                  576 + 512);
}

// Of causal attention by the wgmma kernel, at dim 64.
gpusim::KernelCounters count_wgmma(const Context& context, int64_t tokens) {
  test::Trial trial(0);
  const Block block =
      test::make_block(trial,
                       {.queries = tokens, .keys = tokens, .intervals = test::Intervals::causal})
          .block;
  const State result{trial.blank(DType::bf16, block.q.shape, test::Layout::bshd),
                     trial.array(std::vector<float>(tokens))};
  gpusim::reset_counters();
  std::ignore = trial.judge(Attend{.block = block, .result = result}, runner(context));
  return gpusim::counters().at(0);
}

TEST(WgmmaCounters, OnlyTilesUpToTheDiagonalAreMultiplied) {
  const std::optional<Context> context = wgmma_context();
  if (!context) GTEST_SKIP() << "the chip is not sm_90";
  EXPECT_EQ(count_wgmma(*context, kTokens).mma_flops, kTokens * (kTokens + 128) / 2 * 4 * 64);
}

TEST(WgmmaCounters, MultiprocessorsAreLeftForTransfers) {
  std::optional<Context> context = wgmma_context();
  if (!context) GTEST_SKIP() << "the chip is not sm_90";
  context->multiprocessors = 5;
  EXPECT_EQ(count_wgmma(*context, 700).blocks, 5);
  context->spare_multiprocessors = 2;
  EXPECT_EQ(count_wgmma(*context, 700).blocks, 3);
}

// Of the wgmma backward kernel.
gpusim::KernelCounters count_wgmma_backward(const Context& context, const test::AttentionCase& c) {
  test::Trial trial(0);
  const auto [block, transposed] = test::make_block(trial, c);
  const auto like = [&](const Tensor& tensor, DType dtype) {
    return trial.normal(dtype, tensor.shape, test::Layout::bshd);
  };
  const AttendBackward backward{.block = block,
                                .transposed = transposed,
                                .dout = like(block.q, DType::bf16),
                                .lse = trial.array(std::vector<float>(c.queries, 9)),
                                .delta = trial.array(std::vector<float>(c.queries, 0)),
                                .dq = like(block.q, DType::fp32),
                                .dk = like(block.k, DType::fp32),
                                .dv = like(block.v, DType::fp32)};
  gpusim::reset_counters();
  std::ignore = trial.judge(backward, runner(context));
  return gpusim::counters().at(0);
}

TEST(WgmmaCounters, BackwardMultipliesOnlyUpToTheDiagonalAndHasNoBankConflicts) {
  const std::optional<Context> context = wgmma_context();
  if (!context) GTEST_SKIP() << "the chip is not sm_90";
  constexpr int64_t kLength = 1024;
  for (const int64_t dim : {64, 128}) {
    const gpusim::KernelCounters counted =
        count_wgmma_backward(*context, {.queries = kLength,
                                        .keys = kLength,
                                        .dim = dim,
                                        .value_dim = dim,
                                        .intervals = test::Intervals::causal});
    EXPECT_EQ(counted.mma_flops, kLength * (kLength + 128) / 2 * 10 * dim);
    EXPECT_EQ(counted.bank_conflicts, 0);
  }
}

TEST(WgmmaCounters, ALongTaskAloneIsSpreadOverBlocksAndNoTileIsMultipliedTwice) {
  const std::optional<Context> context = wgmma_context();
  if (!context) GTEST_SKIP() << "the chip is not sm_90";
  test::Trial trial(0);
  const Block block = test::make_block(trial, {.queries = 128, .keys = 2048}).block;
  const State result{trial.blank(DType::bf16, block.q.shape, test::Layout::bshd),
                     trial.array(std::vector<float>(128))};
  gpusim::reset_counters();
  std::ignore = trial.judge(Attend{.block = block, .result = result}, runner(*context));
  const gpusim::KernelCounters forward = gpusim::counters().at(0);
  EXPECT_GE(forward.blocks, 4);
  EXPECT_EQ(forward.mma_flops, 128 * 2048 * 4 * 64);

  const gpusim::KernelCounters backward =
      count_wgmma_backward(*context, {.queries = 2048, .keys = 128});
  EXPECT_GE(backward.blocks, 4);
  EXPECT_EQ(backward.mma_flops, 128 * 2048 * 10 * 64);
}

TEST(Simulator, ModelsEveryInstruction) {
  EXPECT_EQ(gpusim::unmodelled_forms(), std::vector<std::string>{});
}

}  // namespace
}  // namespace ringbench::cuda
