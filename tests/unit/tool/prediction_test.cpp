#include "tool/advise/attention/prediction.hpp"

#include <gtest/gtest.h>

#include <random>

#include "tool/advise/attention/attended_pairs.hpp"
#include "tool/formats/configs/hardware_json.hpp"
#include "tool/formats/results/case_key.hpp"
#include "tool/plan/abridged.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/plan/cost.hpp"

namespace ringbench {
namespace {

Case drawn_case(std::mt19937& random) {
  const auto pick = [&]<class T>(std::initializer_list<T> values) {
    return std::data(values)[random() % values.size()];
  };
  Case c{.algorithm = pick({"ring", "striped", "zigzag", "allgather", "ulysses", "hybrid", "tree"}),
         .ranks = pick({2, 6, 16, 24, 32}),
         .ulysses_size = pick({2, 4}),
         .seq_len = pick({20011, 1 << 17, 1 << 20}),
         .kv_heads = pick({1, 7, 8}),
         .head_dim = 128,
         .value_dim = 128,
         .mask = pick({Mask::causal, Mask::causal, Mask::none}),
         .edges = {.window = pick({0, 0, 1000, 50000})}};
  c.heads = c.kv_heads * pick({1, 4});
  c.query_len = decodes(c) ? 1 : c.seq_len;
  c.backward = !decodes(c) && pick({false, true});
  settle_group_size(c);
  return c;
}

// Calls check(c, machine) for so many drawn cases.
template <class Check>
void for_drawn_cases(unsigned seed, int count, Check check) {
  std::mt19937 random(seed);
  Hardware hardware = load_hardware("h100-sxm");
  for (int done = 0; done < count;) {
    const Case c = drawn_case(random);
    if (why_unsupported(c)) continue;
    hardware.framework_stack = ++done % 2 == 0;
    SCOPED_TRACE(case_key(c));
    check(c, Machine{hardware, done % 3 == 0 ? 2 : 8});
  }
}

constexpr PredictionOptions kExhaustive{.exhaustive = true};

TEST(Prediction, AFewRanksAndStepsStandForAll) {
  for_drawn_cases(1, 1000, [](const Case& c, const Machine& machine) {
    const Plan abridged = abridged_plan_of(c, machine.ranks_per_node);
    const Plan real = plan_of(c);
    EXPECT_NEAR(predicted_time(c, abridged, machine).total() /
                    predicted_time(c, real, machine, kExhaustive).total(),
                1, 0.03);
    EXPECT_NEAR(predicted_bytes(c, abridged) / predicted_bytes(c, real, kExhaustive), 1, 0.03);
  });
}

// Ranks differ in where their queries fall within a run, so the slowest can be any of them.
TEST(Prediction, AFewRanksStandForAllUnderChunksBlocksAndCachedPrefixes) {
  std::mt19937 random(6);
  const auto pick = [&](std::initializer_list<int64_t> values) {
    return std::data(values)[random() % values.size()];
  };
  int misses = 0;
  for_drawn_cases(7, 600, [&](Case c, const Machine& machine) {
    c.edges.chunk = pick({0, 3000, 8192, 50000});
    c.edges.block_causal = pick({0, 0, 4, 6000});
    if (c.edges.window == 0 && pick({0, 0, 1}) == 1)
      c.edges.window_size = {pick({-1, 500, 9000}), pick({-1, 0, 2000})};
    if (!decodes(c)) c.query_len /= pick({1, 1, 1, 8});
    if (!decodes(c) && pick({0, 0, 1}) == 1) c.edges.align = CausalAlign::top_left;
    c.latent = !c.backward && pick({0, 1}) == 1;
    if (!c.backward && pick({0, 1}) == 1) c.kv_dtype = DType::fp8;
    SCOPED_TRACE(case_key(c));
    const Plan abridged = abridged_plan_of(c, machine.ranks_per_node);
    const Plan real = plan_of(c);
    const double ratio = predicted_time(c, abridged, machine).total() /
                         predicted_time(c, real, machine, kExhaustive).total();
    EXPECT_NEAR(ratio, 1, 0.1);
    if (std::abs(ratio - 1) > 0.03) ++misses;
    EXPECT_NEAR(predicted_bytes(c, abridged) / predicted_bytes(c, real, kExhaustive), 1, 0.03);
  });
  EXPECT_LE(misses, 6);
}

TEST(Prediction, AnAbridgedPlanTakesTheRealOnesTimeAndMemory) {
  for_drawn_cases(2, 400, [](const Case& c, const Machine& machine) {
    if (ulysses_group(c) == 1 && !algorithm_named(c.algorithm).gathers_keys) return;
    const Plan abridged = abridged_plan_of(c, machine.ranks_per_node);
    const Plan real = plan_of(c);
    EXPECT_NEAR(predicted_time(c, abridged, machine, kExhaustive).total() /
                    predicted_time(c, real, machine, kExhaustive).total(),
                1, 1e-12);
    EXPECT_EQ(predicted_bytes(c, abridged, kExhaustive), predicted_bytes(c, real, kExhaustive));
  });
}

TEST(Prediction, ItMakesFewStepsAndShortOnesForThousandsOfRanks) {
  const Hardware hardware = load_hardware("h100-sxm");
  for (const char* algorithm : {"ring", "striped", "zigzag", "allgather", "hybrid"}) {
    for (const int64_t window : {0, 128, 100'000}) {
      Case c{.algorithm = algorithm,
             .ranks = kMaxRanks,
             .ulysses_size = 64,
             .seq_len = 1'000'003,
             .query_len = 1'000'003,
             .heads = 64,
             .kv_heads = 8,
             .head_dim = 64,
             .value_dim = 64,
             .edges = {.window = window},
             .backward = true};
      settle_group_size(c);
      Plan plan = abridged_plan_of(c, 8);
      size_t items = 0;
      plan.step = [&, make = plan.step](int rank, int64_t index) {
        Step step = make(rank, index);
        items += 1 + step.operations.size() + step.transfers.size();
        return step;
      };
      predicted_time(c, plan, Machine{hardware, 8});
      predicted_bytes(c, plan);
      EXPECT_LT(items, 4000U) << case_key(c);  // One real rank has over 50,000.
    }
  }
}

// Keys of half the bytes are what a plan with half the dims sends. Queries are left out of both.
TEST(Prediction, AScaleFindsEveryTransferOfKeys) {
  for_drawn_cases(3, 200, [](Case c, const Machine& /*machine*/) {
    if (c.algorithm == "tree" || ulysses_group(c) > 1) return;
    const auto sent_bytes = [&](const WorkScale& scale) {
      const Plan plan = abridged_plan_of(c, 8);
      double bytes = 0;
      for (int64_t index = 0; index < plan.steps; ++index) {
        Step step = plan.step(c.ranks - 1, index);
        scale_bytes(scale, step);
        for (const Transfer& transfer : step.transfers) bytes += payload_bytes(transfer, c.ranks);
      }
      return bytes;
    };
    const double scaled = sent_bytes({.key_bytes = 0.5, .query_bytes = 0});
    c.head_dim = c.value_dim = 64;
    EXPECT_EQ(scaled, sent_bytes({}));
  });
}

// The plain ring's traffic depends on where borders fall, and under a window a zigzag's merges
// depend on its shortest documents. The stand-in knows neither, and the answer says so.
TEST(Prediction, APlanWithoutDocumentsStandsForOneWithThem) {
  std::mt19937 random(4);
  std::vector<double> errors;
  for_drawn_cases(5, 200, [&](Case c, const Machine& machine) {
    if (decodes(c) || c.algorithm == "ring") return;
    LayerPart part{.c = c};
    for (int64_t left = c.seq_len; left > 0; left -= c.documents.back())
      c.documents.push_back(std::min<int64_t>(left, 1 + random() % (c.seq_len / 4)));
    AttendedPairs(c.documents, {}).account_for(part);
    const double quick =
        predicted_time(part.c, plan_of(part.c), machine, {.scale = part.scale}).total();
    errors.push_back(
        std::abs(quick / predicted_time(c, plan_of(c), machine, kExhaustive).total() - 1));
    if (c.edges.window == 0) {
      EXPECT_LT(errors.back(), 0.08);
    }
  });
  std::ranges::sort(errors);
  EXPECT_LT(errors[errors.size() * 9 / 10], 0.05);
}

// On two hosts of eight, sends bring each card eight shards. A collective's fifteen are spread over
// a host's eight cards.
TEST(Prediction, OnlyACollectiveAllGatherPoolsTheCardsOfAHost) {
  Hardware hardware = load_hardware("h100-sxm");
  hardware.framework_stack = false;
  hardware.network->gb_per_s = 1;
  const auto seconds_exposed = [&](int64_t length) {
    const Case c{.algorithm = "allgather",
                 .ranks = 16,
                 .seq_len = length,
                 .query_len = length,
                 .head_dim = 128,
                 .value_dim = 128};
    return predicted_time(c, plan_of(c), Machine{hardware, 8}).link;
  };
  constexpr double kShardSeconds = 65536 * 256 * 2 / 1e9;
  EXPECT_NEAR(seconds_exposed(1 << 20) / kShardSeconds, 15.0 / 8, 0.01);
  EXPECT_NEAR(seconds_exposed((1 << 20) + 1) / kShardSeconds, 8, 0.01);
}

TEST(Prediction, TheMemoryIsWhatTheExecutorAllocates) {
  const Case c{.algorithm = "zigzag",
               .ranks = 4,
               .seq_len = 4096,
               .query_len = 4096,
               .head_dim = 64,
               .value_dim = 64,
               .backward = true};
  const Plan plan = plan_of(c);
  double allocated = 0;
  for (const auto& [buffer, bytes] : buffers_of(plan, 0)) allocated += static_cast<double>(bytes);
  EXPECT_EQ(predicted_bytes(c, plan), allocated);
}

}  // namespace
}  // namespace ringbench
