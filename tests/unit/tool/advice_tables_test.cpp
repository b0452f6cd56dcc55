// These check that the tables of algorithms and of frameworks agree with each other, and that what
// a row tells the cost model is true of its plan.
#include <gtest/gtest.h>

#include "tool/advise/frameworks/frameworks.hpp"
#include "tool/advise/search/candidates.hpp"
#include "tool/formats/configs/hardware_json.hpp"
#include "tool/plan/abridged.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/plan/cost.hpp"

namespace ringbench {
namespace {

Case case_on_four_ranks(std::string_view algorithm, int64_t ulysses_size = 0) {
  Case c{.algorithm = std::string(algorithm),
         .ranks = 4,
         .ulysses_size = ulysses_size,
         .seq_len = 64,
         .query_len = 64,
         .heads = 4,
         .kv_heads = 4,
         .head_dim = 8,
         .value_dim = 8};
  settle_group_size(c);
  return c;
}

// Returns the bytes that each rank sends in each step.
std::vector<double> bytes_sent_by_step(const Case& c) {
  const Plan plan = plan_of(c);
  std::vector<double> bytes;
  for (int rank = 0; rank < c.ranks; ++rank) {
    for (const StepCost& step : cost_of(c, plan, rank).steps) bytes.push_back(step.sent_bytes);
  }
  return bytes;
}

TEST(AlgorithmTable, EachNameFindsItsOwnRow) {
  for (const Algorithm& algorithm : algorithms())
    EXPECT_EQ(find_algorithm(algorithm.name), &algorithm);
  EXPECT_EQ(find_algorithm("from-a-later-version"), nullptr);
}

TEST(AlgorithmTable, TheSmallestAndLargestGroupsSendWhatTheNamedAlgorithmsDo) {
  for (const Algorithm& algorithm : algorithms()) {
    if (algorithm.default_group_size == nullptr) continue;
    SCOPED_TRACE(algorithm.name);
    EXPECT_EQ(bytes_sent_by_step(case_on_four_ranks(algorithm.name, 1)),
              bytes_sent_by_step(case_on_four_ranks(algorithm.same_as_without_groups)));
    EXPECT_EQ(bytes_sent_by_step(case_on_four_ranks(algorithm.name, 4)),
              bytes_sent_by_step(case_on_four_ranks(algorithm.same_as_with_one_group)));
  }
}

TEST(AlgorithmTable, EachRowDescribesItsPlan) {
  for (const Algorithm& algorithm : algorithms()) {
    if (algorithm.kind == Algorithm::Kind::baseline) continue;
    SCOPED_TRACE(algorithm.name);
    const Case c = case_on_four_ranks(algorithm.name);
    const Plan plan = plan_of(c);
    EXPECT_EQ(plan.share(0).heads.size() * ulysses_group(c), c.heads);
    EXPECT_EQ(algorithm.stripes_tokens, plan.keys(0).token(1) == c.ranks);
    const double sent_by_last = total_of(cost_of(c, plan, c.ranks - 1).steps).sent_bytes;
    EXPECT_EQ(algorithm.blocks_stop_at_last_rank, sent_by_last == 0);
    bool gathers = false;
    for (int64_t index = 0; index < plan.steps; ++index) {
      for (const Transfer& transfer : plan.step(0, index).transfers)
        gathers = gathers ||
                  (transfer.kind == TransferKind::all_gather && holds_keys(transfer.span.buffer));
    }
    EXPECT_EQ(algorithm.gathers_keys, gathers);
  }
}

TEST(AlgorithmTable, TheAdvisorCostsEveryAlgorithmButTheBaseline) {
  AdviceRequest request{.gpus = 2, .length = 4096, .gpus_per_node = 8};
  request.model = {.heads = 4, .kv_heads = 4, .head_dim = 64, .value_dim = 64, .layers = 1};
  request.model.groups = {{.count = 1, .heads = 4, .kv_heads = 4, .head_dim = 64, .value_dim = 64}};
  request.hardware = load_hardware("h100-sxm");
  for (const Algorithm& algorithm : algorithms()) {
    if (algorithm.kind == Algorithm::Kind::baseline) continue;
    request.phase = ModelPhase::train;
    if (algorithm.kind == Algorithm::Kind::decode) request.phase = ModelPhase::decode;
    bool costed = false;
    AttentionCosts costs;
    for (const Candidate& c : ranked_candidates(request, costs, SearchScope::all))
      costed = costed || (c.algorithm == algorithm.name && c.ranks == 2 && c.predicted_ms > 0);
    EXPECT_TRUE(costed) << algorithm.name;
  }
}

TEST(FrameworkTable, EachOfferIsAKnownAlgorithmOfAPhaseThatTheFrameworkHas) {
  for (const Framework* framework : frameworks()) {
    for (const std::string_view name : framework->algorithms) {
      SCOPED_TRACE(testing::Message() << framework->name << ", " << name);
      const Algorithm* algorithm = find_algorithm(name);
      ASSERT_NE(algorithm, nullptr);
      EXPECT_TRUE(algorithm->kind == Algorithm::Kind::prefill ||
                  supports_phase(*framework, ModelPhase::decode));
    }
  }
}

}  // namespace
}  // namespace ringbench
