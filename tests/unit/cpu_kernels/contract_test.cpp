// Every kernel against the fp64 oracle, on every instruction set.
#include <gtest/gtest.h>

#include "tests/support/checks.hpp"
#include "tests/unit/cpu_kernels/sets.hpp"

namespace ringbench::cpu {
namespace {

using test::AttentionCase;
using test::Intervals;

class Contract : public testing::TestWithParam<const InstructionSet*> {
 protected:
  // Each set gets cases of its own, and --gtest_random_seed gives others.
  static uint64_t first_seed() {
    return 1000 * (100 * GTEST_FLAG_GET(random_seed) + name_of(*GetParam()).size());
  }

  // Nine threads are enough to send wide groups to decode, and to give backward many rounds.
  static test::Runner runner_for(uint64_t seed) {
    constexpr int kThreads[] = {1, 2, 3, 1, 9};
    return runner(*GetParam(), kThreads[seed % std::size(kThreads)]);
  }

  static void check_draws(decltype(&test::check_attend) check, uint64_t count, int64_t most_queries,
                          int64_t most_keys, const test::Variety& variety = {}) {
    std::vector<DType> dtypes{DType::bf16, DType::fp16, DType::fp32};
    if (GetParam() == &kEmulatedPairs) dtypes = {DType::bf16};
    for (uint64_t seed = first_seed(); seed < first_seed() + count; ++seed) {
      ASSERT_EQ(
          check(test::draw_case(seed, dtypes, most_queries, most_keys, variety), runner_for(seed)),
          "");
    }
  }

  static void check_seeds(decltype(&test::check_copy) check) {
    for (uint64_t seed = first_seed(); seed < first_seed() + 40; ++seed) {
      ASSERT_EQ(check(seed, runner_for(seed)), "") << "seed " << seed;
    }
  }
};

TEST_P(Contract, Forward) { check_draws(test::check_attend, 60, 120, 400); }
TEST_P(Contract, Decode) { check_draws(test::check_attend, 60, 4, 1200); }
TEST_P(Contract, Naive) { check_draws(test::check_attend_naively, 20, 80, 300); }
TEST_P(Contract, Backward) { check_draws(test::check_attend_backward, 30, 120, 400); }

TEST_P(Contract, LargeDimsFp8AndLatentValues) {
  check_draws(test::check_attend, 40, 40, 300, test::kFullVariety);
  check_draws(test::check_attend, 50, 3, 700, test::kFullVariety);
  check_draws(test::check_attend_naively, 12, 30, 200, test::kFullVariety);
  check_draws(test::check_attend_backward, 12, 30, 200, test::kFullVariety);
}

TEST_P(Contract, TheLargestDims) {
  for (const int64_t queries : {1, 3, 30}) {
    const AttentionCase c{
        .queries = queries, .keys = 140, .dim = kMaxHeadDim, .value_dim = kMaxValueDim};
    EXPECT_EQ(test::check_attend(c, runner(*GetParam(), 1)), "");
    EXPECT_EQ(test::check_attend_naively(c, runner(*GetParam(), 1)), "");
    EXPECT_EQ(test::check_attend_backward(c, runner(*GetParam(), 1)), "");
  }
}

// These reach decode with one column and with four, and the forward pass. A dim of 35 is copied.
TEST_P(Contract, EveryFp8Code) {
  for (const int64_t queries : {1, 3, 17}) {
    for (const int64_t dim : {35, 64}) {
      EXPECT_EQ(test::check_every_fp8_code(DType::bf16, queries, dim, runner(*GetParam(), 1)), "");
    }
  }
}

TEST_P(Contract, ThreadsShareTheKeysOfFewColumns) {
  for (uint64_t seed = first_seed(); seed < first_seed() + 16; ++seed) {
    AttentionCase c = test::draw_case(seed, {DType::bf16}, 1, 1, {40, 40, true, true});
    c.queries = 2 + seed % 3;
    c.keys = 3100;
    c.heads = c.group = 11;
    c.first_head = 0;
    EXPECT_EQ(test::check_attend(c, runner(*GetParam(), 2)), "");
  }
}

TEST_P(Contract, LatentDecode) {
  for (const int32_t heads : {4, 8, 16}) {
    const AttentionCase c{.keys = 300,
                          .heads = heads,
                          .group = heads,
                          .dim = kMaxHeadDim,
                          .value_dim = kMaxValueDim,
                          .page_size = 64,
                          .fp8 = heads != 8,
                          .latent = true};
    EXPECT_EQ(test::check_attend(c, runner(*GetParam(), 2)), "");
  }
}

TEST_P(Contract, GroupsOfManyChunks) {
  for (const Intervals intervals : {Intervals::causal, Intervals::window, Intervals::documents}) {
    const AttentionCase c{.queries = 500,
                          .keys = 700,
                          .heads = 3,
                          .group = 3,
                          .dim = 9,
                          .value_dim = 6,
                          .intervals = intervals,
                          .padded = true};
    for (const int threads : {1, 4}) {
      EXPECT_EQ(test::check_attend(c, runner(*GetParam(), threads)), "");
      EXPECT_EQ(test::check_attend_backward(c, runner(*GetParam(), threads)), "");
    }
  }
}

// Without modifiers, and with rows of whole vectors, bf16 is paired in the same pass that makes it.
// An odd count of keys or of vectors leaves one without a partner.
TEST_P(Contract, PairsWithAndWithoutPartners) {
  for (const int64_t queries : {3, 17, 48, 80, 112}) {
    const AttentionCase c{.dtype = DType::bf16,
                          .queries = queries,
                          .keys = 131,
                          .dim = 32,
                          .value_dim = 64,
                          .intervals = Intervals::causal};
    EXPECT_EQ(test::check_attend(c, runner(*GetParam(), 1)), "");
    EXPECT_EQ(test::check_attend_backward(c, runner(*GetParam(), 1)), "");
  }
}

TEST_P(Contract, DecodeOfManyHeads) {
  for (const int32_t group : {1, 4, 71}) {
    const AttentionCase c{.keys = 600, .heads = 71, .group = group, .alibi = true, .page_size = 16};
    EXPECT_EQ(test::check_attend(c, runner(*GetParam(), 16)), "");
  }
}

TEST_P(Contract, Generate) { check_seeds(test::check_generate); }
TEST_P(Contract, Copy) { check_seeds(test::check_copy); }
TEST_P(Contract, MoveTokens) { check_seeds(test::check_move_tokens); }
TEST_P(Contract, GenerateFp8) { check_seeds(test::check_generate_fp8); }
TEST_P(Contract, CopyFp8) { check_seeds(test::check_copy_fp8); }
TEST_P(Contract, MoveTokensFp8) { check_seeds(test::check_move_tokens_fp8); }
TEST_P(Contract, MaxLse) { check_seeds(test::check_max_lse); }
TEST_P(Contract, Weigh) { check_seeds(test::check_weigh); }
TEST_P(Contract, Normalize) { check_seeds(test::check_normalize); }
TEST_P(Contract, RowDots) { check_seeds(test::check_row_dots); }
TEST_P(Contract, RmsNorm) { check_seeds(test::check_rms_norm); }
TEST_P(Contract, RmsNormBackward) { check_seeds(test::check_rms_norm_backward); }
TEST_P(Contract, Project) { check_seeds(test::check_project); }
TEST_P(Contract, Rotate) { check_seeds(test::check_rotate); }

// Spoils the block of a forward or backward launch before running it.
test::Runner spoiling(void (*spoil)(Block&)) {
  return [spoil](Launch launch, const std::vector<test::Buffer>& /*buffers*/) {
    auto* attend = std::get_if<Attend>(&launch);
    spoil(attend != nullptr ? attend->block : std::get<AttendBackward>(launch).block);
    run_with_scratch(launch, {instruction_sets().front(), 1});
  };
}

TEST(Checks, CatchSmallFaults) {
  const AttentionCase c{.queries = 50, .keys = 200, .heads = 2, .softcap = 30, .dropout = 0.1F};
  for (const auto check : {test::check_attend, test::check_attend_backward}) {
    EXPECT_EQ(check(c, spoiling([](Block&) {})), "");
    EXPECT_NE(check(c, spoiling([](Block& block) { block.scale *= 1.01F; })), "");
    EXPECT_NE(check(c, spoiling([](Block& block) { block.modifiers.softcap = 0; })), "");
    EXPECT_NE(check(c, spoiling([](Block& block) { block.modifiers.dropout.gain *= 1.03F; })), "");
    EXPECT_EQ(check(c, spoiling([](Block& block) { test::fill_row(block.k, 0, 0, 0, 0); })),
              "memory outside the outputs was changed (" + test::describe(c) + ")");
  }
}

TEST(Checks, CatchScalesThatAreLostOrSwapped) {
  const AttentionCase c{.keys = 200, .heads = 2, .fp8 = true};
  EXPECT_EQ(test::check_attend(c, spoiling([](Block&) {})), "");
  EXPECT_NE(test::check_attend(c, spoiling([](Block& block) { block.k_scales = nullptr; })), "");
  EXPECT_NE(test::check_attend(c, spoiling([](Block& block) { block.v_scales = nullptr; })), "");
  EXPECT_NE(test::check_attend(c, spoiling([](Block& b) { std::swap(b.k_scales, b.v_scales); })),
            "");
}

INSTANTIATE_TEST_SUITE_P(Cpu, Contract, testing::ValuesIn(sets_under_test()),
                         [](const auto& info) { return test_name(*info.param); });

}  // namespace
}  // namespace ringbench::cpu
