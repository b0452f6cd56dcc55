// The kernels for sm_90a against the fp64 oracle, on a real GPU or a simulated one.
#include <gtest/gtest.h>

#include "tests/support/checks.hpp"
#include "tests/unit/cuda_kernels/gpu.hpp"

namespace ringbench::cuda {
namespace {

using test::AttentionCase;
using test::Intervals;

class Wgmma : public testing::Test {
 protected:
  void SetUp() override {
    const std::optional<Context> context = wgmma_context();
    if (!context) GTEST_SKIP() << "the chip is not sm_90";
    context_ = *context;
  }

  std::string check(const AttentionCase& c) const {
    return test::check_attend(c, [&](const Launch& launch, const auto& buffers) {
      EXPECT_TRUE(uses_wgmma(std::get<Attend>(launch).block, context_)) << test::describe(c);
      runner(context_)(launch, buffers);
    });
  }

  std::string check_backward(const AttentionCase& c) const {
    return test::check_attend_backward(c, [&](const Launch& launch, const auto& buffers) {
      EXPECT_TRUE(uses_wgmma_backward(std::get<AttendBackward>(launch).block, context_))
          << test::describe(c);
      runner(context_)(launch, buffers);
    });
  }

  // A random case that the kernels are able to take.
  AttentionCase draw_plain_case(int64_t most_queries, int64_t most_keys) {
    AttentionCase c = test::draw_case(++seed_, {DType::bf16, DType::fp16}, most_queries, most_keys);
    c.queries += 2;
    c.keys += 1;
    c.dim = (c.dim - 1) % 128 + 1;
    c.value_dim = (c.value_dim - 1) % 128 + 1;
    if (c.sharpness <= 0) c.sharpness = 1;
    c.softcap = c.dropout = 0;
    c.alibi = false;
    c.page_size = 0;
    return c;
  }

  Context context_;
  uint64_t seed_ = uint64_t{1000} * testing::UnitTest::GetInstance()->random_seed();
};

TEST_F(Wgmma, RandomCases) {
  for (int i = 0; i < 30; ++i) {
    context_.multiprocessors = 1 + i % 5;
    ASSERT_EQ(check(draw_plain_case(300, 500)), "");
  }
}

// Long enough for tiles that need no mask, and for each stage to be refilled twice within a task.
TEST_F(Wgmma, EveryVariantUnderEveryKindOfInterval) {
  for (const int64_t dim : {64, 128}) {
    for (const Intervals intervals : {Intervals::all, Intervals::causal, Intervals::window,
                                      Intervals::ragged, Intervals::documents}) {
      ++seed_;
      EXPECT_EQ(check({.seed = seed_,
                       .dtype = seed_ % 2 == 0 ? DType::bf16 : DType::fp16,
                       .queries = 270,
                       .keys = 800,
                       .dim = dim,
                       .value_dim = dim,
                       .intervals = intervals,
                       .padded = intervals != Intervals::all,
                       .prior = static_cast<test::Prior>(seed_ % 3)}),
                "");
    }
  }
}

TEST_F(Wgmma, LengthsOnEitherSideOfATile) {
  for (const int64_t length : {2, 64, 65, 127, 128, 129, 256}) {
    EXPECT_EQ(check({.queries = length, .keys = length, .intervals = Intervals::causal}), "");
  }
}

// The first two tiles of queries see no key.
TEST_F(Wgmma, TasksWithoutKeysAreWrittenUnlessTheResultIsThePrior) {
  for (const auto prior : {test::Prior::none, test::Prior::separate, test::Prior::in_place}) {
    EXPECT_EQ(check({.queries = 300,
                     .keys = 9,
                     .heads = 2,
                     .intervals = Intervals::causal,
                     .prior = prior}),
              "");
  }
}

// Four tasks on three blocks: the last is cut in three. Under some masks it sees too few keys for
// that, and some rows see nothing of one part.
TEST_F(Wgmma, ThePartsOfALastWaveAreJoinedWithThePriorAndSinks) {
  context_.multiprocessors = 3;
  for (const Intervals intervals :
       {Intervals::all, Intervals::ragged, Intervals::window, Intervals::documents}) {
    for (const auto prior : {test::Prior::none, test::Prior::separate, test::Prior::in_place}) {
      ++seed_;
      EXPECT_EQ(check({.seed = seed_,
                       .dtype = seed_ % 2 == 0 ? DType::bf16 : DType::fp16,
                       .queries = 40,
                       .keys = 1100,
                       .heads = 4,
                       .group = 2,
                       .dim = 16,
                       .value_dim = prior == test::Prior::separate ? 104 : 24,
                       .intervals = intervals,
                       .padded = intervals == Intervals::ragged,
                       .prior = prior,
                       .sinks = intervals != Intervals::window}),
                "");
    }
  }
}

TEST_F(Wgmma, BackwardRandomCases) {
  for (int i = 0; i < 30; ++i) {
    context_.multiprocessors = 1 + i % 5;
    ASSERT_EQ(check_backward(draw_plain_case(300, 300)), "");
  }
}

// Long enough for tiles that need no mask, and for each stage to be refilled within a task. One
// block takes every task in turn, or many take parts of them.
TEST_F(Wgmma, BackwardEveryVariantUnderEveryKindOfInterval) {
  for (const int64_t dim : {64, 128}) {
    for (const Intervals intervals : {Intervals::all, Intervals::causal, Intervals::window,
                                      Intervals::ragged, Intervals::documents}) {
      ++seed_;
      context_.multiprocessors = seed_ % 3 == 0 ? 1 : 16;
      EXPECT_EQ(check_backward({.seed = seed_,
                                .dtype = seed_ % 2 == 0 ? DType::bf16 : DType::fp16,
                                .queries = dim == 64 ? 650 : 400,
                                .keys = 270,
                                .dim = dim,
                                .value_dim = dim,
                                .intervals = intervals,
                                .padded = intervals != Intervals::all}),
                "");
    }
  }
}

TEST_F(Wgmma, BackwardLengthsOnEitherSideOfATile) {
  for (const int64_t length : {1, 63, 64, 65, 127, 128, 129}) {
    for (const int64_t dim : {8, 72}) {
      EXPECT_EQ(check_backward({.queries = length,
                                .keys = length,
                                .dim = dim,
                                .value_dim = dim,
                                .intervals = Intervals::causal}),
                "");
    }
  }
}

TEST_F(Wgmma, BackwardAddsToGradientsThatTmaCannotReach) {
  EXPECT_EQ(check_backward({.queries = 70, .keys = 70, .heads = 2, .layout = test::Layout::odd}),
            "");
  EXPECT_EQ(check_backward({.queries = 70, .keys = 70, .heads = 2, .dim = 6, .value_dim = 8}), "");
}

TEST_F(Wgmma, KeepsOneBlockWhenTransfersAskForEveryMultiprocessor) {
  context_.spare_multiprocessors = context_.multiprocessors;
  EXPECT_EQ(check({.queries = 130, .keys = 9}), "");
  EXPECT_EQ(check_backward({.queries = 9, .keys = 130}), "");
}

TEST_F(Wgmma, ReportsProgress) {
  void* word = nullptr;
  ASSERT_EQ(cudaHostAlloc(&word, sizeof(uint32_t), cudaHostAllocMapped), cudaSuccess);
  context_.progress = static_cast<uint32_t*>(word);
  *context_.progress = 0;
  EXPECT_EQ(check({.queries = 2}), "");
  EXPECT_NE(*context_.progress, 0);
  *context_.progress = 0;
  EXPECT_EQ(check_backward({.queries = 2}), "");
  EXPECT_NE(*context_.progress, 0);
  EXPECT_EQ(cudaFreeHost(word), cudaSuccess);
}

}  // namespace
}  // namespace ringbench::cuda
