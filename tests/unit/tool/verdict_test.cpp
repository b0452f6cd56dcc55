// The comparison is given the reference's own answer, spoilt in one way at a time.
#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "tool/plan/algorithms.hpp"
#include "tool/verify/verdict.hpp"

namespace ringbench {
namespace {

class Verdicts : public testing::Test {
 protected:
  Observed correct(TensorId name) const {
    Observed observed{name};
    for (const ExpectedRow& row : expected_.at(name)) {
      observed.indices.push_back(observed.rows++);
      for (const double value : row.value) {
        observed.values.push_back(
            round_to(name == TensorId::lse ? DType::fp32 : DType::bf16, static_cast<float>(value)));
      }
    }
    return observed;
  }

  Check judge(const std::vector<const Observed*>& by_rank) const {
    std::vector<std::vector<Observed>> reports;
    reports.reserve(by_rank.size());
    for (const Observed* one : by_rank) reports.push_back({*one});
    return compare({job_, Pattern::random, sample_, {.rows = expected_}, {}}, reports).front();
  }

  Job job_{{.ranks = 4,
            .seq_len = 32768,
            .query_len = 32768,
            .heads = 2,
            .head_dim = 16,
            .value_dim = 16,
            .mask = Mask::none,
            .scale = 0.125},
           {.reference_seconds = 0}};
  Plan plan_ = plan_of(job_.c);
  Sample sample_ = sample_of(job_, plan_);
  ParallelFor parallel_{2};
  Expected expected_ =
      expected_of(job_.c, sample_, inputs_of(job_, plan_, sample_, Pattern::random), parallel_);
};

TEST_F(Verdicts, TheSampleHoldsTheEdgesOfEveryShardAndEveryHead) {
  EXPECT_FALSE(sample_.complete);
  std::set<int64_t> tokens;
  std::set<int64_t> heads;
  for (const RowId& row : sample_.queries) {
    tokens.insert(row.token);
    heads.insert(row.head);
  }
  for (const int64_t edge : {0, 8191, 8192, 16383, 16384, 24575, 24576, 32767})
    EXPECT_TRUE(tokens.contains(edge));
  EXPECT_EQ(heads.size(), 2);
}

TEST_F(Verdicts, RoundingPassesAndZerosFailThoughTheyAreAllclose) {
  Observed out = correct(TensorId::out);
  EXPECT_TRUE(judge({&out}).passed);
  std::ranges::fill(out.values, 0);
  job_.checking.atol = 0.025;
  EXPECT_TRUE(judge({&out}).allclose);
  EXPECT_FALSE(judge({&out}).passed);
  job_.checking.verdict = Verdict::allclose;
  EXPECT_TRUE(judge({&out}).passed);
  EXPECT_NE(judge({&out}).failure, "");
}

TEST_F(Verdicts, AFailureNamesTheWorstTokenHeadAndRank) {
  Observed out = correct(TensorId::out);
  const Observed empty{TensorId::out};
  out.values[5 * 16 + 3] += 0.5F;
  const Check check = judge({&empty, &out});
  EXPECT_FALSE(check.passed);
  EXPECT_EQ(check.worst.row, sample_.queries[5]);
  EXPECT_EQ(check.worst.index, 3);
  EXPECT_EQ(check.worst.rank, 1);
  EXPECT_NEAR(check.worst.actual - check.worst.expected, 0.5, 1e-3);
}

TEST_F(Verdicts, NanFailsWhereverItIsAndWhateverTheTolerance) {
  job_.checking = {.atol = 1e30, .verdict = Verdict::allclose};
  Observed out = correct(TensorId::out);
  out.bad_rows = 1;  // outside the sample
  EXPECT_FALSE(judge({&out}).passed);
  out = correct(TensorId::out);
  out.values.back() = NAN;
  EXPECT_FALSE(judge({&out}).passed);
}

TEST_F(Verdicts, EachRowMustComeFromExactlyOneRank) {
  Observed out = correct(TensorId::out);
  EXPECT_EQ(judge({&out, &out}).failure, "a row was computed by 2 ranks instead of 1");
  out.indices.pop_back();
  EXPECT_EQ(judge({&out}).failure, "a row was computed by 0 ranks instead of 1");
}

TEST_F(Verdicts, AnLseThatIsOffByAThousandthFails) {
  Observed lse = correct(TensorId::lse);
  EXPECT_TRUE(judge({&lse}).passed);
  lse.values[3] += 1e-3F;
  EXPECT_FALSE(judge({&lse}).passed);
}

TEST_F(Verdicts, AFactorThatNoRowShowsFailsOnTheRowsThatShareIt) {
  Observed out = correct(TensorId::out);
  for (size_t i = 0; i < out.values.size(); ++i) {
    if (sample_.queries[i / 16].token % 2 == 1) out.values[i] *= 1.015F;
  }
  const Check check = judge({&out});
  EXPECT_LT(check.share_of_bound, 1);
  EXPECT_FALSE(check.passed);
  EXPECT_TRUE(check.failure.starts_with("a factor of 1.01")) << check.failure;
  EXPECT_TRUE(check.failure.ends_with("tokens 1, 3, 5 and so on")) << check.failure;
}

TEST(SavedInputs, GiveEveryHeadAQueryOnEachOf64RanksHoweverTheyAreSharded) {
  const Job job{{.seq_len = 131072,
                 .query_len = 131072,
                 .heads = 3,
                 .kv_heads = 3,
                 .head_dim = 64,
                 .value_dim = 64,
                 .backward = true}};
  const Sample sample = sample_for_saving(job, plan_of(job.c));
  for (const char* algorithm : {"ring", "striped", "zigzag"}) {
    Case sharded = job.c;
    sharded.algorithm = algorithm;
    sharded.ranks = 64;
    const Split split = split_of(sharded, plan_of(sharded));
    std::set<std::pair<int, int64_t>> covered;
    for (const RowId& row : sample.queries) covered.emplace(split.of_query[row.token], row.head);
    EXPECT_EQ(covered.size(), 64 * 3) << algorithm;
  }
}

TEST(CacheCheck, SeesOneWrongBitAndAWriteToAFreeSlot) {
  const Job job{{.seq_len = 5, .query_len = 5, .head_dim = 1, .value_dim = 1, .page_size = 4}};
  const Plan plan = plan_of(job.c);
  const Sample sample = sample_of(job, plan);
  const Inputs inputs = inputs_of(job, plan, sample, Pattern::random);
  const Port port = plan.ports(0).outputs.back();
  const auto tokens = cache_slot_tokens(job.c, port.shard);
  for (int64_t spoilt = -1; spoilt < std::ssize(tokens); ++spoilt) {
    Observer observer(job.c, port, sample, inputs);
    for (int64_t slot = 0; slot < std::ssize(tokens); ++slot) {
      float value = NAN;
      if (tokens[slot]) inputs.at(TensorId::v).read(*tokens[slot], {&value, 1});
      if (slot == spoilt) value = tokens[slot] ? from_bf16(to_bf16(value) ^ 1) : 0;
      observer.see({slot / 4, slot % 4, 0}, {&value, 1});
    }
    EXPECT_EQ(observer.finish().bad_rows, spoilt < 0 ? 0 : 1);
  }
}

}  // namespace
}  // namespace ringbench
