// Every kernel against the fp64 oracle. Nothing here depends on whether the GPU is simulated.
#include <gtest/gtest.h>

#include "tests/support/checks.hpp"
#include "tests/unit/cuda_kernels/gpu.hpp"

namespace ringbench::cuda {
namespace {

using test::AttentionCase;
using test::Intervals;
using test::Layout;
using test::Prior;

const std::vector<DType> kDTypes{DType::bf16, DType::fp16};

// --gtest_random_seed picks the draws: without it they differ from run to run, and a failure names
// its case's seed.
uint64_t first_seed() { return uint64_t{1000} * testing::UnitTest::GetInstance()->random_seed(); }

void check_draws(decltype(&test::check_attend) check, uint64_t count, int64_t most_queries,
                 int64_t most_keys, const test::Variety& variety = {}) {
  for (uint64_t seed = first_seed(); seed < first_seed() + count; ++seed) {
    ASSERT_EQ(check(test::draw_case(seed, kDTypes, most_queries, most_keys, variety), runner()),
              "");
  }
}

void check_seeds(decltype(&test::check_copy) check) {
  for (uint64_t seed = first_seed(); seed < first_seed() + 40; ++seed) {
    ASSERT_EQ(check(seed, runner()), "") << "seed " << seed;
  }
}

// A case for each compiled kernel, long enough for tiles inside the intervals and on both edges.
std::vector<AttentionCase> every_variant(int64_t queries, int64_t keys) {
  std::vector<AttentionCase> cases;
  for (const int64_t dim : {64, 128, 256}) {
    for (const DType dtype : kDTypes) {
      AttentionCase c{.seed = first_seed() + cases.size(),
                      .dtype = dtype,
                      .queries = queries,
                      .keys = keys,
                      .dim = dim,
                      .value_dim = dim,
                      .intervals = Intervals::causal,
                      .prior = dtype == DType::bf16 ? Prior::in_place : Prior::separate};
      cases.push_back(c);
      c.softcap = 5;
      c.alibi = true;
      c.dropout = 0.25F;
      c.page_size = 24;
      cases.push_back(c);
    }
  }
  return cases;
}

TEST(Forward, RandomCases) { check_draws(test::check_attend, 40, 200, 300); }
TEST(Decode, RandomCases) { check_draws(test::check_attend, 50, 4, 900); }
TEST(Decode, RandomCasesOfManyRows) { check_draws(test::check_attend, 25, 24, 400); }
TEST(Naive, RandomCases) { check_draws(test::check_attend_naively, 20, 90, 200); }
TEST(Backward, RandomCases) { check_draws(test::check_attend_backward, 30, 160, 200); }

TEST(Forward, EveryVariant) {
  for (const AttentionCase& c : every_variant(140, 290)) {
    EXPECT_EQ(test::check_attend(c, runner()), "");
  }
}

TEST(Decode, EveryVariant) {
  for (const AttentionCase& c : every_variant(3, 700)) {
    EXPECT_EQ(test::check_attend(c, runner()), "");
  }
}

TEST(Backward, EveryVariant) {
  for (const AttentionCase& c : every_variant(270, 140)) {
    EXPECT_EQ(test::check_attend_backward(c, runner()), "");
  }
}

TEST(Decode, TakesAnyGroupAndAnyNumberOfSplits) {
  for (const int32_t group : {1, 24, 71}) {
    for (const int multiprocessors : {1, 132}) {
      Context context = device_context();
      context.multiprocessors = multiprocessors;
      const AttentionCase c{.keys = group == 24 ? 4500 : 300,
                            .heads = group + 3,
                            .group = group,
                            .page_size = 16,
                            .prior = Prior::in_place,
                            .sinks = true};
      EXPECT_EQ(test::check_attend(c, runner(context)), "");
    }
  }
}

TEST(LargeLatentOrFp8, RandomCases) {
  check_draws(test::check_attend, 12, 90, 150, test::kFullVariety);
  check_draws(test::check_attend, 30, 4, 400, test::kFullVariety);
  check_draws(test::check_attend_naively, 8, 70, 130, test::kFullVariety);
}

// Several tiles of keys pass through each stage, and the last is incomplete.
void check_with_and_without_options(AttentionCase c) {
  Context context = device_context();
  context.multiprocessors = 1;
  c.seed = first_seed();
  c.intervals = Intervals::causal;
  c.prior = Prior::in_place;
  EXPECT_EQ(test::check_attend(c, runner(context)), "");
  c.dtype = DType::fp16;
  c.softcap = 5;
  c.alibi = c.sinks = c.padded = true;
  c.dropout = 0.25F;
  c.page_size = 24;
  EXPECT_EQ(test::check_attend(c, runner(context)), "");
}

TEST(LargeLatentOrFp8, EveryVariantOfOrdinaryDims) {
  for (const int64_t dim : {64, 128, 256}) {
    AttentionCase c{.queries = 3, .keys = 400, .dim = dim, .value_dim = dim - 8};
    for (const auto& [fp8, latent] : {std::pair{true, false}, {false, true}, {true, true}}) {
      c.fp8 = fp8;
      c.latent = latent;
      check_with_and_without_options(c);
    }
    check_with_and_without_options(
        {.queries = 140, .keys = 170, .dim = dim, .value_dim = dim, .fp8 = true});
  }
}

TEST(LargeLatentOrFp8, EveryVariantOfLargeDims) {
  for (const int64_t queries : {2, 14}) {
    for (const bool fp8 : {false, true}) {
      for (const bool latent : {false, true}) {
        check_with_and_without_options({.queries = queries,
                                        .keys = 140,
                                        .heads = 5,
                                        .group = 5,
                                        .dim = kMaxHeadDim,
                                        .value_dim = kMaxValueDim,
                                        .fp8 = fp8,
                                        .latent = latent});
      }
    }
  }
}

TEST(LargeLatentOrFp8, EveryCodeIsWidenedExactly) {
  for (const DType dtype : kDTypes) {
    EXPECT_EQ(test::check_every_fp8_code(dtype, 1, 16, runner()), "");
  }
}

// The contexts that reach each backward kernel that the chip has.
std::vector<Context> backward_contexts() {
  std::vector<Context> contexts{device_context()};
  if (const std::optional<Context> context = wgmma_context()) contexts.push_back(*context);
  return contexts;
}

// One head of dim 64, with the same value in every element.
Tensor filled_rows(test::Trial& trial, DType dtype, int rows, float value) {
  const Tensor tensor = trial.blank(dtype, {1, rows, 1, 64}, Layout::bshd);
  for (int r = 0; r < rows; ++r) test::fill_row(tensor, 0, r, 0, value);
  return tensor;
}

// A tile is filled up with keys of zeros. Beside real scores of -128, their P would be infinite.
TEST(Backward, MasksTheKeysBeyondTheEndWhenEveryScoreIsVeryLow) {
  constexpr int kQueries = 128;
  constexpr int kKeys = 16;
  for (const Context& context : backward_contexts()) {
    test::Trial trial(0);
    const AttendBackward backward{
        .block = {.q = filled_rows(trial, DType::bf16, kQueries, 1),
                  .k = filled_rows(trial, DType::bf16, kKeys, -2),
                  .v = filled_rows(trial, DType::bf16, kKeys, 0.125F),
                  .intervals = trial.array(std::vector<Interval>(kQueries, {0, kKeys}))},
        .transposed = trial.array(std::vector<Interval>(kKeys, {0, kQueries})),
        .dout = filled_rows(trial, DType::bf16, kQueries, 0.125F),
        .lse = trial.array(std::vector<float>(kQueries, std::log(float{kKeys}) - 128)),
        .delta = trial.array(std::vector<float>(kQueries, 0)),
        .dq = filled_rows(trial, DType::fp32, kQueries, 0),
        .dk = filled_rows(trial, DType::fp32, kKeys, 0),
        .dv = filled_rows(trial, DType::fp32, kKeys, 0)};
    // Every P and every dS is 1/16, which bf16 holds exactly.
    const auto expect_all = [&](const char* name, const Tensor& gradient, double exact) {
      const std::vector<test::Bounded> row(64, {exact, 0});
      for (int r = 0; r < gradient.shape.rows; ++r) trial.expect_row(name, gradient, 0, r, 0, row);
    };
    expect_all("dq", backward.dq, -2);
    expect_all("dk", backward.dk, 8);
    expect_all("dv", backward.dv, 1);
    EXPECT_EQ(trial.judge(backward, runner(context)), "");
  }
}

// With every element of Q, K and V at 1/8 each score is 1, and the gradients have a closed form.
std::string check_fp16_range(float probability, float dout_element, const Context& context) {
  constexpr int kRows = 20;
  test::Trial trial(0);
  const auto filled = [&](DType dtype, float value) {
    return filled_rows(trial, dtype, kRows, value);
  };
  const Tensor eighths = filled(DType::fp16, 0.125F);
  const Interval* all = trial.array(std::vector<Interval>(kRows, {0, kRows}));
  const AttendBackward backward{{eighths, eighths, eighths, all},
                                all,
                                filled(DType::fp16, dout_element),
                                trial.array(std::vector<float>(kRows, 1 - std::log(probability))),
                                trial.array(std::vector<float>(kRows, 0)),
                                filled(DType::fp32, 0),
                                filled(DType::fp32, 0),
                                filled(DType::fp32, 0)};
  const double exact = double{kRows} * probability * dout_element;
  const std::vector<test::Bounded> row(64, {exact, exact * test::unit_roundoff(DType::fp16)});
  for (const Tensor& gradient : {backward.dq, backward.dk, backward.dv}) {
    for (int r = 0; r < kRows; ++r) trial.expect_row("gradient", gradient, 0, r, 0, row);
  }
  return trial.judge(backward, runner(context));
}

void expect_fp16_range(float probability, float dout_element) {
  for (const Context& context : backward_contexts()) {
    EXPECT_EQ(check_fp16_range(probability, dout_element, context), "");
  }
}

TEST(Backward, KeepsFp16PrecisionAmongTenMillionKeys) { expect_fp16_range(1e-7F, 1); }
TEST(Backward, KeepsFp16PrecisionOfTinyDout) { expect_fp16_range(1e-6F, 0x1p-20F); }
TEST(Backward, DoesNotOverflowFp16) { expect_fp16_range(1, 60000); }

TEST(Progress, AdvancesDuringAttention) {
  void* word = nullptr;
  ASSERT_EQ(cudaHostAlloc(&word, sizeof(uint32_t), cudaHostAllocMapped), cudaSuccess);
  Context context = device_context();
  context.progress = static_cast<uint32_t*>(word);
  for (const auto check :
       {test::check_attend, test::check_attend_naively, test::check_attend_backward}) {
    for (const int64_t queries : {1, 70}) {
      *context.progress = 0;
      EXPECT_EQ(check({.queries = queries}, runner(context)), "");
      EXPECT_NE(*context.progress, 0);
    }
  }
  EXPECT_EQ(cudaFreeHost(word), cudaSuccess);
}

TEST(Rowwise, Generate) { check_seeds(test::check_generate); }
TEST(Rowwise, Copy) { check_seeds(test::check_copy); }
TEST(Rowwise, MoveTokens) { check_seeds(test::check_move_tokens); }
TEST(Rowwise, GenerateFp8) { check_seeds(test::check_generate_fp8); }
TEST(Rowwise, CopyFp8) { check_seeds(test::check_copy_fp8); }
TEST(Rowwise, MoveTokensFp8) { check_seeds(test::check_move_tokens_fp8); }
TEST(Rowwise, MaxLse) { check_seeds(test::check_max_lse); }
TEST(Rowwise, Weigh) { check_seeds(test::check_weigh); }
TEST(Rowwise, Normalize) { check_seeds(test::check_normalize); }
TEST(Rowwise, RowDots) { check_seeds(test::check_row_dots); }
TEST(Layer, RmsNorm) { check_seeds(test::check_rms_norm); }
TEST(Layer, RmsNormBackward) { check_seeds(test::check_rms_norm_backward); }
TEST(Layer, Rotate) { check_seeds(test::check_rotate); }

}  // namespace
}  // namespace ringbench::cuda
