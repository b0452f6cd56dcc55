// Holds the bands and the reference's mask to the definition, and their counts to plain ones.
#include "tool/plan/visibility.hpp"

#include <gtest/gtest.h>

#include <random>

#include "tests/unit/tool/drawn_masks.hpp"
#include "tests/unit/tool/labels.hpp"
#include "tool/formats/results/case_key.hpp"
#include "tool/plan/plan.hpp"
#include "tool/verify/run_reference.hpp"

namespace ringbench {
namespace {

DrawNumber seeded_numbers(uint64_t seed) {
  return [random = std::mt19937_64(seed)](int64_t least, int64_t most) mutable {
    return least + static_cast<int64_t>(random() % (most - least + 1));
  };
}

Case masked_case(const DrawNumber& draw, int64_t longest, int64_t longest_run) {
  Case c{.seq_len = draw(1, longest), .batch = 2, .head_dim = 1, .value_dim = 1};
  c.query_len = draw(0, 1) == 0 ? c.seq_len : draw(1, longest);
  c.mask = static_cast<Mask>(draw(0, 3));
  if (is_padded(c.mask)) c.lengths = {draw(1, c.seq_len), draw(1, c.seq_len)};
  if (is_padded(c.mask) && draw(0, 2) == 0) c.query_lengths = {draw(1, c.query_len), c.query_len};
  for (int64_t left = draw(0, 1) * c.seq_len; left > 0; left -= c.documents.back())
    c.documents.push_back(draw(1, left));
  draw_edges(c, longest_run, draw);
  return c;
}

TEST(Visibility, BandsAndTheReferenceShowWhatTheDefinitionDoes) {
  const DrawNumber draw = seeded_numbers(1);
  for (int round = 0; round < 1500; ++round) {
    const Case c = masked_case(draw, 20, 7);
    SCOPED_TRACE(case_key(c));
    const Visibility visibility = visibility_of(c);
    const reference::Mask mask = reference::mask_of(mask_rules_of(c));
    int64_t visible_keys_of_batch = 0;
    for (int64_t b = 0; b < c.batch; ++b) {
      std::vector<bool> is_seen(c.seq_len);
      for (int64_t query = 0; query < c.query_len; ++query) {
        const Interval interval = visible_keys(visibility, b, query);
        const reference::Reach reach = mask.reach(b, query);
        const proof::Query defined(c, b, query);
        for (int64_t key = 0; key < c.seq_len; ++key) {
          const bool seen = defined.sees(key);
          ASSERT_EQ(interval.first <= key && key < interval.last, seen) << query << ", " << key;
          ASSERT_EQ(reach.has(key), seen) << query << ", " << key;
          if (seen) is_seen[key] = true;
        }
      }
      visible_keys_of_batch += std::ranges::count(is_seen, true);
    }
    ASSERT_EQ(count_visible_keys(visibility), visible_keys_of_batch);
  }
}

// The shards and the runs have unrelated periods, and repeat many times.
TEST(Visibility, PairsOfAnyTwoShardsAreThoseOfTheirIntervals) {
  const DrawNumber draw = seeded_numbers(2);
  for (int round = 0; round < 1500; ++round) {
    Case c = masked_case(draw, 900, draw(0, 1) == 0 ? 9 : 90);
    c.ranks = static_cast<int>(draw(1, 5));
    SCOPED_TRACE(case_key(c));
    const auto any_shard = [&](int64_t length) {
      const int rank = static_cast<int>(draw(0, c.ranks - 1));
      if (draw(0, 3) == 0) return zigzag_sharding(c, length, c.ranks)(rank);
      return sharding(c, length, draw(0, 1) == 0 ? draw(0, 2) : draw(3, 40))(rank);
    };
    const Shard queries = any_shard(c.query_len);
    const Shard keys = any_shard(c.seq_len);
    const Visibility visibility = visibility_of(c);
    int64_t pairs = 0;
    for (const auto& [first, last] : intervals_of(visibility, queries, keys)) pairs += last - first;
    ASSERT_EQ(count_pairs(visibility, queries, keys), pairs);
  }
}

TEST(Visibility, RunsOfTheLongestSequenceTakeOneBandAndAreCountedExactly) {
  Case c{.ranks = 7, .seq_len = kMaxLength, .query_len = kMaxLength};
  const auto pairs_of_stripes = [&] {
    const Visibility visibility = visibility_of(c);
    EXPECT_EQ(visibility.bands(0).size(), 1);
    const auto stripe = sharding(c, kMaxLength, 1);
    int64_t pairs = 0;
    for (int pair = 0; pair < c.ranks * c.ranks; ++pair)
      pairs += count_pairs(visibility, stripe(pair / c.ranks), stripe(pair % c.ranks));
    return pairs;
  };
  c.edges.block_causal = 4;
  EXPECT_EQ(pairs_of_stripes(), kMaxLength * (kMaxLength + 4) / 2);
  c.edges.chunk = 8192;
  EXPECT_EQ(pairs_of_stripes(), kMaxLength * (8192 + 4) / 2);
  c.edges.block_causal = 0;
  EXPECT_EQ(pairs_of_stripes(), kMaxLength * (8192 + 1) / 2);
}

}  // namespace
}  // namespace ringbench
