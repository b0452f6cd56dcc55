// What the contract's bounds are too loose to show: errors at long lengths, and exact properties.
#include <gtest/gtest.h>

#include "kernels/cpu/instruction_set.hpp"
#include "tests/support/checks.hpp"
#include "tests/unit/cpu_kernels/sets.hpp"

namespace ringbench::cpu {
namespace {

using test::AttentionCase;

// A forward launch with an fp32 result.
struct Forward {
  explicit Forward(const AttentionCase& c) : trial(c.seed) {
    const test::MadeBlock made = test::make_block(trial, c);
    transposed = made.transposed;
    attend.block = made.block;
    attend.result = {blank({c.batch, c.queries, c.heads, c.value_dim}),
                     trial.blank_floats(c.batch * c.heads * c.queries)};
  }

  Tensor blank(const Shape& shape) { return trial.blank(DType::fp32, shape, test::Layout::bshd); }

  test::Trial trial;
  Attend attend;
  const Interval* transposed;
};

std::vector<float> contents(const Tensor& dense) {
  const auto* data = static_cast<const float*>(dense.data);
  return {data, data + dense.shape.elements()};
}

// The first query's exact output, followed by its LSE, if it sees every key.
std::vector<double> exact_row(const Block& block) {
  std::vector<double> row(block.v.shape.dim + 1);
  for (int64_t key = 0; key < block.k.shape.rows; ++key) {
    double score = 0;
    for (int64_t d = 0; d < block.q.shape.dim; ++d) {
      score += test::element(block.q, 0, 0, 0, d) * test::element(block.k, 0, key, 0, d);
    }
    const double weight = std::exp(block.scale * score);
    for (int64_t d = 0; d < block.v.shape.dim; ++d)
      row[d] += weight * test::element(block.v, 0, key, 0, d);
    row.back() += weight;
  }
  for (int64_t d = 0; d < block.v.shape.dim; ++d) row[d] /= row.back();
  row.back() = std::log(row.back());
  return row;
}

// Through both the decode path, with one query, and the forward path, with all.
void expect_errors_below(const AttentionCase& c, double row_error, double lse_error) {
  Forward forward(c);
  const std::vector<double> exact = exact_row(forward.attend.block);
  for (const InstructionSet* set : instruction_sets()) {
    for (const int64_t queries : {int64_t{1}, c.queries}) {
      SCOPED_TRACE(test_name(*set) + ", " + std::to_string(queries) + " queries");
      Attend attend = forward.attend;
      attend.block.q.shape.rows = attend.result.out.shape.rows = queries;
      run_with_scratch(attend, {set, 1});
      double error = 0;
      double norm = 0;
      for (int64_t d = 0; d < c.value_dim; ++d) {
        error += std::pow(test::element(attend.result.out, 0, 0, 0, d) - exact[d], 2);
        norm += std::pow(exact[d], 2);
      }
      EXPECT_LT(std::sqrt(error / norm), row_error);
      EXPECT_NEAR(attend.result.lse[0], exact.back(), lse_error);
    }
  }
}

TEST(CpuAccuracy, ErrorStaysSmallOverAMillionKeys) {
  expect_errors_below(
      {.dtype = DType::fp32, .queries = 17, .keys = 1 << 20, .dim = 8, .value_dim = 16}, 1e-6,
      2e-6);
}

// At 100, floats are 8e-6 apart, and a score's error is its weight's relative error.
TEST(CpuAccuracy, ScoresBeyondTheRangeOfExpAreFine) {
  expect_errors_below({.dtype = DType::fp32, .queries = 17, .keys = 4096, .sharpness = 30}, 3e-5,
                      3e-5);
}

TEST(CpuAccuracy, EqualScoresWeighExactlyOne) {
  for (const int64_t queries : {1, 40}) {
    Forward forward({.queries = queries, .keys = 4096, .sharpness = 0});
    for (int64_t key = 0; key < 4096; ++key) test::fill_row(forward.attend.block.v, 0, key, 0, 3);
    for (const InstructionSet* set : sets_under_test()) {
      run_with_scratch(forward.attend, {set, 1});
      EXPECT_EQ(contents(forward.attend.result.out), std::vector<float>(queries * 64, 3));
      EXPECT_EQ(forward.attend.result.lse[0], std::log(4096.0F));
    }
  }
}

// The weights of scores against a maximum of 0, in a tile that has a wide and a narrow strip.
std::vector<float> weights_of(const InstructionSet& set, std::vector<float> scores) {
  constexpr int64_t kColumns = 80;
  const int64_t count = std::ssize(scores);
  const int64_t rows = ceil_div(count, kColumns);
  scores.resize(rows * kColumns);
  const std::array<float, kColumns> shift{};
  std::array<float, kColumns> sums;
  set.exponentiate({scores.data(), rows, kColumns, kColumns}, shift.data(), sums.data());
  scores.resize(count);
  return scores;
}

TEST(CpuAccuracy, TheExponentialIsAsGoodAsItsArgument) {
  std::vector<float> scores(80'000);
  for (size_t i = 0; i < scores.size(); ++i) scores[i] = -1e-3F * static_cast<float>(i);
  for (int power = -60; power < 0; ++power) scores.push_back(-std::ldexp(1.0F, power));
  for (const InstructionSet* set : instruction_sets()) {
    const std::vector<float> weights = weights_of(*set, scores);
    for (size_t i = 0; i < scores.size(); ++i) {
      const double score = scores[i];
      ASSERT_NEAR(weights[i] / std::exp(score), 1, 0x1p-22 + 0x1p-23 * std::abs(score))
          << name_of(*set) << " at " << score;
    }
  }
}

TEST(CpuAccuracy, TheExponentialIsExactAtItsEnds) {
  const float lowest = std::numeric_limits<float>::lowest();
  for (const InstructionSet* set : instruction_sets()) {
    EXPECT_EQ(weights_of(*set, {0.0F, -0.0F, -200, -1e30F, lowest, -INFINITY}),
              (std::vector<float>{1, 1, 0, 0, 0, 0}))
        << name_of(*set);
    EXPECT_TRUE(std::isnan(weights_of(*set, {NAN})[0])) << name_of(*set);
  }
}

TEST(CpuAccuracy, NanInARealKeyReachesTheOutput) {
  for (const int64_t queries : {1, 40}) {
    Forward forward({.queries = queries, .keys = 300, .softcap = 30});
    test::fill_row(forward.attend.block.k, 0, 150, 0, NAN);
    for (const InstructionSet* set : sets_under_test()) {
      run_with_scratch(forward.attend, {set, 1});
      EXPECT_TRUE(std::isnan(contents(forward.attend.result.out).back())) << name_of(*set);
    }
  }
}

// Decode converts a head while it multiplies the one before, and looks for NaN only afterwards.
TEST(CpuAccuracy, AnFp8NanReachesItsOwnOutputsAndNoOthers) {
  for (const int64_t queries : {1, 3, 40}) {
    for (const uint8_t nan : {0x7f, 0xff}) {
      Forward forward({.queries = queries, .keys = 300, .heads = 3, .fp8 = true});
      const Block& block = forward.attend.block;
      static_cast<uint8_t*>(block.k.row(0, 150, 1))[41] = nan;
      static_cast<uint8_t*>(block.v.row(0, 77, 2))[6] = nan;
      for (const InstructionSet* set : sets_under_test()) {
        run_with_scratch(forward.attend, {set, 1});
        const std::vector<float> out = contents(forward.attend.result.out);
        for (int64_t i = 0; i < 3 * 64; ++i) {
          ASSERT_EQ(std::isnan(out[i]), i / 64 == 1 || i == 2 * 64 + 6) << name_of(*set) << i;
        }
      }
    }
  }
}

TEST(CpuKernels, GradientsAreTheSameOnEveryRun) {
  Forward forward({.queries = 700,
                   .keys = 700,
                   .dim = 16,
                   .value_dim = 16,
                   .intervals = test::Intervals::causal});
  const Block& block = forward.attend.block;
  const Context context{instruction_sets().front(), 3};
  run_with_scratch(forward.attend, context);
  const auto gradients = [&] {
    // Three views of one tensor of zeros.
    const Tensor all = forward.trial.normal(DType::fp32, {3, 700, 1, 16}, test::Layout::bshd, 0);
    const auto part = [&](int64_t i) {
      return Tensor{all.row(i, 0, 0), all.dtype, block.q.shape, all.strides};
    };
    float* lse = forward.attend.result.lse;
    run_with_scratch(
        AttendBackward{block, forward.transposed, block.q, lse, lse, part(0), part(1), part(2)},
        context);
    return contents(all);
  };
  const std::vector<float> first = gradients();
  for (int i = 0; i < 5; ++i) EXPECT_TRUE(gradients() == first);
}

TEST(CpuKernels, ProgressAdvancesWithinATask) {
  const Forward forward({.queries = 20, .keys = 10000, .dim = 4, .value_dim = 4});
  std::atomic<uint64_t> progress = 0;
  run_with_scratch(forward.attend, {instruction_sets().front(), 1, nullptr, &progress});
  EXPECT_GT(progress, 10U);
}

TEST(CpuKernels, SubnormalsAreFlushedOnlyWhileAKernelRuns) {
  run_with_scratch(Forward({.queries = 20, .keys = 20}).attend, {instruction_sets().front(), 1});
  volatile float least = std::numeric_limits<float>::min();
  EXPECT_NE(bits_as<uint32_t>(least / 2), 0U);
}

TEST(CpuKernels, ScratchForAMillionTokensIsAFewMebibytes) {
  const Tensor tokens{nullptr, DType::bf16, {1, 1 << 20, 8, 128}};
  Block block{tokens, tokens, tokens};
  for (const InstructionSet* set : sets_under_test()) {
    for (const int64_t queries : {1, 1 << 20}) {
      block.q.shape.rows = queries;
      EXPECT_LT(scratch_bytes(Attend{block}, {set, 1}), 2 << 20);
      EXPECT_LT(scratch_bytes(AttendBackward{.block = block, .dout = block.q}, {set, 1}), 2 << 20);
    }
  }
}

TEST(CpuKernels, EverySetHasAListedNameAndAMeasurableLimit) {
  const std::vector<std::string_view> names = instruction_set_names();
  for (const InstructionSet* set : instruction_sets()) {
    EXPECT_NE(std::find(names.begin(), names.end(), name_of(*set)), names.end());
    const double flops = measure_flops(DType::bf16, {set, 1}, 0.0);
    EXPECT_GT(flops, 0);
    EXPECT_LT(flops, 2e12);  // no core does more, unless the compiler has dropped the loop
  }
  EXPECT_EQ(name_of(*instruction_sets().back()), "portable");
}

#if defined(__x86_64__)
TEST(CpuKernels, TheBf16InstructionIsTheDefaultExceptOnIntel) {
  if (!__builtin_cpu_supports("avx512bf16")) GTEST_SKIP() << "this processor lacks it";
  const std::vector<const InstructionSet*> sets = instruction_sets();
  EXPECT_EQ(name_of(*sets.front()), __builtin_cpu_is("intel") ? "avx512" : "avx512-bf16");
  EXPECT_EQ(std::ranges::count(sets, &kAvx512Bf16), 1) << "--kernel can still name it";
}
#endif

}  // namespace
}  // namespace ringbench::cpu
