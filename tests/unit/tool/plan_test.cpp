#include <gtest/gtest.h>

#include <numeric>
#include <set>

#include "tests/unit/tool/proof.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/plan/cost.hpp"
#include "tool/plan/layer.hpp"
#include "tool/plan/pages.hpp"

namespace ringbench {
namespace {

using Counts = std::vector<int64_t>;

Case causal(const std::string& algorithm, int ranks, int64_t length) {
  return {.algorithm = algorithm,
          .ranks = ranks,
          .seq_len = length,
          .query_len = length,
          .head_dim = 1,
          .value_dim = 1};
}

Counts pairs_by_rank(const Case& c) {
  Counts pairs(c.ranks);
  for (int rank = 0; rank < c.ranks; ++rank) pairs[rank] = pairs_of(plan_of(c), rank);
  return pairs;
}

double bytes_sent(const Case& c, int rank) {
  return total_of(cost_of(c, plan_of(c), rank).steps).sent_bytes;
}

Counts tokens_of(const Shard& shard) {
  Counts tokens(shard.size());
  for (int64_t row = 0; row < shard.size(); ++row) tokens[row] = shard.token(row);
  return tokens;
}

Case with_heads(Case c, int64_t heads, int64_t kv_heads) {
  c.heads = heads;
  c.kv_heads = kv_heads;
  settle_group_size(c);
  return c;
}

// The flaw that the proof finds after a step of rank 2 has been tampered with.
std::string flaw_after(const std::function<void(Step&)>& tamper,
                       const Case& c = causal("striped", 4, 23), int64_t tampered = 1) {
  Plan plan = plan_of(c);
  plan.step = [&, inner = plan.step](int rank, int64_t index) {
    Step step = inner(rank, index);
    if (rank == 2 && index == tampered) tamper(step);
    return step;
  };
  return disprove(c, plan);
}

TEST(Proof, FindsEachKindOfFlaw) {
  const std::string wrong_pairs = "a pair is missed, repeated or computed on the wrong data";
  EXPECT_EQ(flaw_after([](Step&) {}), "");
  EXPECT_EQ(flaw_after([](Step& s) { s.operations.clear(); }), wrong_pairs);
  EXPECT_EQ(flaw_after([](Step& s) { s.operations.push_back(s.operations[0]); }), wrong_pairs);
  EXPECT_EQ(flaw_after([](Step& s) { s.transfers.pop_back(); }), "a send has no receive");
  EXPECT_EQ(flaw_after([](Step& s) { s.transfers.back().span.count -= 1; }),
            "a send and its receive differ");
  EXPECT_EQ(flaw_after([](Step& s) { s.operations.emplace_back(op::Clear{s.transfers[0].span}); }),
            "a buffer is written in flight");
  EXPECT_EQ(flaw_after([](Step& s) {
              std::get<op::Attend>(s.operations[0]).pairing.kv.k.buffer.slot = 0;
            }),
            "a buffer is read while it arrives");
}

TEST(Proof, FindsFlawsInCollectives) {
  Case c = causal("allgather", 4, 24);
  c.backward = true;
  EXPECT_EQ(flaw_after([](Step& s) { s.transfers.clear(); }, c), "a rank misses a collective");
  EXPECT_EQ(flaw_after([](Step& s) { s.transfers[0].span.count -= 4; }, c),
            "the ranks' collectives differ");

  // The same wrong collective on every rank.
  const auto with_kind = [&](TransferKind right, TransferKind wrong) {
    Plan plan = plan_of(c);
    plan.step = [=, inner = plan.step](int rank, int64_t index) {
      Step step = inner(rank, index);
      for (Transfer& t : step.transfers) t.kind = t.kind == right ? wrong : t.kind;
      return step;
    };
    return disprove(c, plan);
  };
  EXPECT_EQ(with_kind(TransferKind::reduce_scatter, TransferKind::all_gather),
            "a pair is missed, repeated or computed on the wrong data");
  EXPECT_EQ(with_kind(TransferKind::all_gather, TransferKind::reduce_scatter),
            "a reduction is not in fp32");
}

TEST(Proof, FindsRowsAndHeadsOutOfPlace) {
  Case c = with_heads(causal("allgather", 4, 24), 4, 4);
  c.mask = Mask::none;  // so that the order of the keys changes no sum
  const auto swap_owners = [](Step& s) {
    std::swap(std::get<op::MoveTokens>(s.operations[0]).shard,
              std::get<op::MoveTokens>(s.operations[1]).shard);
  };
  EXPECT_EQ(flaw_after(swap_owners, c, 2), "a key is not where its shard says");
  c.algorithm = "ulysses";
  c.alibi = true;
  EXPECT_EQ(
      flaw_after([](Step& s) { std::get<op::Attend>(s.operations[0]).pairing.first_head = 0; }, c,
                 2),
      "a query is not where its shard says");
  EXPECT_EQ(flaw_after([](Step& s) { s.operations.pop_back(); }, c, 0),
            "a head has another's slope");
}

TEST(Proof, FindsHeadsThatEndOnTheWrongRank) {
  const Case c = with_heads(causal("dcp", 4, 24), 8, 2);
  const auto take_first_heads = [](Step& s) {
    std::get<op::Normalize>(s.operations.back()).sums.offset = 0;
  };
  EXPECT_EQ(flaw_after(take_first_heads, c, 6),
            "a pair is missed, repeated or computed on the wrong data");

  Plan plan = plan_of(c);
  plan.ports = [inner = plan.ports](int rank) {
    Ports ports = inner(rank);
    if (rank == 3) ports.outputs.front().view.shape.heads = 1;
    return ports;
  };
  EXPECT_EQ(disprove(c, plan), "a row has no owner, or two");
}

TEST(Zigzag, HoldsAChunkFromEachEndOfEachDocument) {
  Case c = causal("zigzag", 2, 12);
  EXPECT_EQ(tokens_of(plan_of(c).keys(0)), (Counts{0, 1, 2, 9, 10, 11}));
  c.documents = {4, 8};
  EXPECT_EQ(tokens_of(plan_of(c).keys(0)), (Counts{0, 3, 4, 5, 10, 11}));
  EXPECT_EQ(plan_of(c).keys(1), plan_of(c).queries(1));
}

TEST(Zigzag, SharesOutDocumentsThatAreTooShortToCut) {
  Case c = causal("zigzag", 4, 100);
  c.documents.assign(100, 1);
  EXPECT_EQ(pairs_by_rank(c), Counts(4, 25));
}

TEST(Ulysses, IsBoundByTheRankWithMostHeads) {
  EXPECT_DOUBLE_EQ(efficiency_ceiling(plan_of(with_heads(causal("ulysses", 8, 99), 28, 4))),
                   28.0 / 32);
  EXPECT_EQ(
      why_unsupported(with_heads(causal("ulysses", 8, 99), 4, 4)),
      "ulysses gives each rank a head, and 8 ranks are more than 4 heads; use --algorithm hybrid");
}

TEST(Ulysses, SendsEachRowOnce) {
  // To each of 3 peers, 16 rows of 2 heads: Q, K, V and the output in bf16, and the LSE in fp32.
  EXPECT_EQ(bytes_sent(with_heads(causal("ulysses", 4, 64), 8, 8), 1), 3 * 16 * 2 * (4 * 2 + 4));
}

TEST(Hybrid, GroupsByTheLargestProperDivisorThatDividesTheHeads) {
  for (const auto [ranks, heads, size] :
       {std::array{8, 28, 4}, {8, 8, 4}, {12, 9, 3}, {7, 7, 1}, {1, 8, 1}}) {
    EXPECT_EQ(with_heads(causal("hybrid", ranks, 64), heads, 1).ulysses_size, size);
  }
  Case c = with_heads(causal("hybrid", 8, 64), 4, 4);
  for (const int size : {3, 8}) {
    c.ulysses_size = size;
    EXPECT_TRUE(why_unsupported(c).value_or("").ends_with("use 1, 2 or 4"));
  }
}

TEST(AllGather, HoldsAFewHeadsOfTheSequenceAndOverlapsLaterGathers) {
  Case c = with_heads(causal("allgather", 64, 1 << 20), 32, 32);
  c.head_dim = c.value_dim = 128;
  const Plan plan = plan_of(c);
  EXPECT_LT(cost_of(c, plan, 0).memory_bytes, visible_kv_bytes(c) / 8);
  const auto exposed = [](const StepCost& step) { return step.sent_bytes > 0 && step.pairs == 0; };
  EXPECT_EQ(std::ranges::count_if(cost_of(c, plan, 0).steps, exposed), 1);
}

std::set<TransferKind> kinds_of_transfer(const Case& c) {
  const Plan plan = plan_of(c);
  std::set<TransferKind> kinds;
  for (int64_t index = 0; index < plan.steps; ++index) {
    for (const Transfer& t : plan.step(1, index).transfers) kinds.insert(t.kind);
  }
  return kinds;
}

TEST(AllGather, UsesCollectivesJustWhenTheShardsAreEqual) {
  using enum TransferKind;
  Case c = with_heads(causal("allgather", 4, 64), 8, 4);
  EXPECT_EQ(kinds_of_transfer(c), (std::set{all_gather}));
  c.backward = true;
  c.documents = {7, 50, 7};
  EXPECT_EQ(kinds_of_transfer(c), (std::set{all_gather, reduce_scatter}));
  c.ring_seq_size = 6;  // 18, 18, 16 and 12 tokens
  EXPECT_EQ(kinds_of_transfer(c), (std::set{send, receive}));
  EXPECT_EQ(kinds_of_transfer(causal("allgather", 4, 65)), (std::set{send, receive}));
}

TEST(AllGather, MovesAsMuchByCollectivesAsBySendsUnderAnyMask) {
  // A token's K and V are 4 bytes and are gathered twice, and their gradients are 8. Rank 1 has 16
  // tokens at both lengths, and its peers have 48 or 49.
  for (const int64_t window : {0, 3}) {
    for (const int64_t length : {64, 65}) {
      Case c = causal("allgather", 4, length);
      c.backward = true;
      c.edges.window = window;
      const StepCost total = total_of(cost_of(c, plan_of(c), 1).steps);
      EXPECT_EQ(total.sent_bytes, 2 * 3 * 16 * 4 + (length - 16) * 8);
      EXPECT_EQ(total.received_bytes, 2 * (length - 16) * 4 + 3 * 16 * 8);
    }
  }
}

TEST(RingDecode, SendsTheCacheAndRepeatsTheWork) {
  Case c = causal("ring-decode", 4, 1 << 20);
  c.query_len = 1;
  EXPECT_EQ(bytes_sent(c, 1), 0.75 * visible_kv_bytes(c));
  EXPECT_EQ(efficiency_ceiling(plan_of(c)), 0.25);
}

TEST(Plans, SendGradientsInFp32) {
  for (const char* algorithm : {"zigzag", "allgather", "ulysses", "hybrid"}) {
    Case c = with_heads(causal(algorithm, 4, 64), 4, 1);
    c.backward = true;
    const Plan plan = plan_of(c);
    int64_t index = plan.steps - 1;
    while (plan.step(1, index).transfers.empty()) --index;
    for (const Transfer& t : plan.step(1, index).transfers)
      EXPECT_EQ(t.span.dtype, DType::fp32) << algorithm;
  }
}

TEST(Plans, ShareOutPairsAsKnown) {
  EXPECT_EQ(pairs_by_rank(causal("ring", 2, 16)), (Counts{36, 100}));
  EXPECT_EQ(pairs_by_rank(causal("striped", 2, 16)), (Counts{64, 72}));
  EXPECT_EQ(pairs_by_rank(causal("zigzag", 2, 16)), (Counts{68, 68}));
  Case packed = causal("ring", 2, 16);
  packed.documents = {4, 12};
  EXPECT_EQ(pairs_by_rank(packed), (Counts{20, 68}));
  packed.algorithm = "zigzag";
  EXPECT_EQ(pairs_by_rank(packed), (Counts{44, 44}));
}

TEST(Plans, ACausalRingIsAtMostPOverTwoPMinusOneEfficient) {
  EXPECT_NEAR(efficiency_ceiling(plan_of(causal("ring", 8, 1 << 20))), 8.0 / 15, 1e-5);
  EXPECT_NEAR(efficiency_ceiling(plan_of(causal("striped", 8, 1 << 20))), 1, 1e-4);
}

TEST(Plans, ABlockStopsAfterTheLastRankThatNeedsIt) {
  Case c = causal("ring", 8, 512);
  EXPECT_EQ(bytes_sent(c, 7), 0);
  c.edges.window = 64;
  EXPECT_EQ(plan_of(c).steps, 2);
}

TEST(Plans, TreeSendsTheSameAtAnyLength) {
  Case c = causal("tree", 4, 64);
  c.query_len = 1;
  c.heads = 8;
  c.value_dim = 128;
  EXPECT_EQ(bytes_sent(c, 1), 8 * (128 + 2) * 4);
  c.seq_len = 1 << 20;
  EXPECT_EQ(bytes_sent(c, 1), 8 * (128 + 2) * 4);
}

TEST(Plans, EveryBackwardTransferOverlapsComputation) {
  Case c = causal("striped", 4, 64);
  c.backward = true;
  const Plan plan = plan_of(c);
  for (int64_t index = 0; index < plan.steps; ++index) {
    const Step step = plan.step(1, index);
    EXPECT_TRUE(step.transfers.empty() || !step.operations.empty()) << index;
    for (const Transfer& t : step.transfers) {
      EXPECT_EQ(t.span.dtype, t.span.buffer.name.starts_with("dkv") ? DType::fp32 : DType::bf16);
    }
  }
}

TEST(Plans, OffsetsAndCountsAreRightPast32Bits) {
  constexpr int64_t kLength = 131073;
  Case c = causal("striped", 1, kLength);
  c.heads = c.kv_heads = c.head_dim = c.value_dim = 128;
  const View q = plan_of(c).ports(0).inputs.front().view;
  EXPECT_EQ(q.rows(kLength - 1, kLength).offset, int64_t{1} << 31);
  EXPECT_EQ(buffers_of(plan_of(c), 0).at({"q"}), kLength * 128 * 128 * 2);
  for (const int64_t length : {kLength, kMaxLength}) {
    const Counts pairs = pairs_by_rank(causal("striped", 7, length));
    EXPECT_EQ(std::accumulate(pairs.begin(), pairs.end(), int64_t{0}), length * (length + 1) / 2);
  }
}

TEST(Plans, MemoryIsLinearInTheShard) {
  const auto memory = [](int ranks, int64_t length) {
    Case c = causal("striped", ranks, length);
    c.head_dim = c.value_dim = 128;
    c.heads = c.kv_heads = 8;
    c.backward = true;
    return cost_of(c, plan_of(c), 1).memory_bytes;
  };
  EXPECT_NEAR(memory(4, 1 << 17) / memory(4, 1 << 16), 2, 0.01);
  EXPECT_NEAR(memory(16, 1 << 18) / memory(4, 1 << 16), 1, 0.01);
}

TEST(Pages, AreShuffledAndNeverShared) {
  Case c = causal("ring", 1, 100);
  c.documents = {33, 3, 64};
  c.page_size = 4;
  const PageTable table = page_table_of(c, Shard::whole(100));
  EXPECT_EQ(table.per_sequence, 16);
  std::vector<int32_t> used = table.entries;
  std::erase(used, -1);
  EXPECT_EQ(used.size(), 9 + 1 + 16);
  EXPECT_FALSE(std::ranges::is_sorted(used));
  std::ranges::sort(used);
  EXPECT_EQ(std::ranges::adjacent_find(used), used.end());
  EXPECT_LT(used.back(), table.pages);
}

TEST(Rotary, IsAccurateAtPositionOneMillion) {
  // With four elements the rates are 1 and 0.01.
  const std::vector<float> table = rotary_angles(Shard{1'000'000, 1'000'001}, 4);
  EXPECT_NEAR(table[0], 0.9367521275331447, 1e-7);
  EXPECT_NEAR(table[1], -0.34999350217129294, 1e-7);
  EXPECT_NEAR(table[2], -0.9521553682590148, 1e-7);
  EXPECT_NEAR(table[3], -0.30561438888825215, 1e-7);
}

}  // namespace
}  // namespace ringbench
