// Holds each shortcut that sizes a case against the plain count, on seeded random cases.
#include <gtest/gtest.h>

#include <random>

#include "tests/unit/tool/drawn_masks.hpp"
#include "tool/cases/rehearsal/rehearsal_plan.hpp"
#include "tool/formats/results/case_key.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/plan/cost.hpp"
#include "tool/plan/one_band_route.hpp"
#include "tool/plan/ring_pieces.hpp"

namespace ringbench {
namespace {

// Its cases often have more documents than their shards have chunks, and blocks of several tiles.
class CaseDrawer {
 public:
  explicit CaseDrawer(uint64_t seed) : random_(seed) {}

  int64_t from(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random_() % (most - least + 1));
  }
  bool one_in(int64_t count) { return from(1, count) == 1; }

  Case draw(std::string_view algorithm) {
    Case c{.algorithm = std::string(algorithm), .head_dim = 2, .value_dim = from(1, 3)};
    c.ranks = is_baseline(c) ? 1 : static_cast<int>(from(1, 10));
    c.batch = from(1, 3);
    c.kv_heads = one_in(6) ? from(8, 9) : from(1, 3);
    c.heads = c.kv_heads * from(1, 3);
    c.ulysses_size = from(1, 3);
    settle_group_size(c);
    if (c.ulysses_size > 0) c.ranks = static_cast<int>(c.ulysses_size * from(1, 7));
    draw_mask(c);
    c.ring_seq_size = one_in(5) ? from(1, 6) : 0;
    c.sinks = one_in(2);
    c.alibi = one_in(2);
    c.page_size = !is_baseline(c) && one_in(6) ? from(1, 5) : 0;
    c.backward = !decodes(c) && !is_baseline(c) && !one_in(3);
    c.layout = static_cast<Layout>(from(0, 2));
    c.packing = static_cast<Packing>(from(0, 2));
    if (one_in(8)) {
      c.layer = {.dim = 3, .auto_shard_seq = one_in(2)};
      c.layout = Layout::bshd;
      c.packing = Packing::qkvpacked;
    }
    return why_unsupported(c) ? draw(algorithm) : c;
  }

 private:
  std::vector<int64_t> each(int64_t count, int64_t most) {
    std::vector<int64_t> values(count);
    for (int64_t& value : values) value = from(1, most);
    return values;
  }

  void draw_mask(Case& c) {
    c.documents = each(from(1, one_in(3) ? 4 : 70), from(1, one_in(3) ? 50 : 8));
    for (const int64_t length : c.documents) c.seq_len += length;
    if (one_in(5)) c.documents.clear();
    c.query_len = one_in(4) ? from(1, c.seq_len + 9) : c.seq_len;
    c.mask = static_cast<Mask>(one_in(4) ? from(2, 3) : from(0, 1));
    if (is_padded(c.mask)) c.lengths = each(c.batch, c.seq_len);
    if (is_padded(c.mask) && one_in(3)) c.query_lengths = each(c.batch, c.query_len);
    draw_edges(c, 12, std::bind_front(&CaseDrawer::from, this));
  }

  std::mt19937_64 random_;
};

// For each query, the keys that it sees in each batch row.
class PlainCount {
 public:
  PlainCount(const Case& c, const Visibility& visibility) : seen_(c.query_len) {
    for (int64_t query = 0; query < c.query_len; ++query) {
      for (int64_t b = 0; b < c.batch; ++b)
        seen_[query].push_back(visible_keys(visibility, b, query));
    }
  }

  int64_t pairs(const Shard& queries, const Shard& keys) const {
    int64_t pairs = 0;
    for (int64_t row = 0, rows = queries.size(); row < rows; ++row) {
      for (const auto& [first, last] : seen_[queries.token(row)])
        pairs += keys.rows_before(last) - keys.rows_before(first);
    }
    return pairs;
  }

 private:
  std::vector<std::vector<Interval>> seen_;
};

RingSharding ring_sharding_of(const Case& c, const Plan& plan) {
  const auto tensors = [&](int rank) { return tensors_of(c, plan.queries(rank), plan.keys(rank)); };
  return {.queries = plan.queries, .keys = plan.keys, .tensors = tensors};
}

TEST(Sizing, PairsOfShardsAreThoseThatEachQuerySees) {
  CaseDrawer drawer(1);
  for (int round = 0; round < 250; ++round) {
    for (const char* algorithm : {"ring", "striped", "zigzag", "ring-decode"}) {
      const Case c = drawer.draw(algorithm);
      SCOPED_TRACE(case_key(c));
      const Plan plan = plan_of(c);
      const PlainCount plain(c, plan.visibility);
      const RingRoute route(c.ranks, plan.visibility, ring_sharding_of(c, plan));
      const int64_t begin = drawer.from(0, c.seq_len);
      const Shard stretch{begin, drawer.from(begin, c.seq_len)};
      const ShardPairs in_stretch(plan.visibility, route.queries(), route.keys(),
                                  {stretch.begin, stretch.end});
      for (int rank = 0; rank < c.ranks; ++rank) {
        const Shard& queries = route.queries()[rank];
        ASSERT_EQ(count_pairs(plan.visibility, queries, stretch), plain.pairs(queries, stretch));
        for (int owner = 0; owner < c.ranks; ++owner) {
          const Shard& keys = route.keys()[owner];
          const int64_t pairs = plain.pairs(queries, keys);
          ASSERT_EQ(count_pairs(plan.visibility, queries, keys), pairs);
          ASSERT_EQ(route.pairs().sees(rank, owner), pairs > 0);
          const Shard part =
              keys.rows(keys.rows_before(stretch.begin), keys.rows_before(stretch.end));
          ASSERT_EQ(in_stretch.sees(rank, owner), plain.pairs(queries, part) > 0);
        }
      }
    }
  }
}

TEST(Sizing, ALaunchTakesEveryVisibleKeyOfItsPieceAndNoneIsEmpty) {
  CaseDrawer drawer(2);
  for (int round = 0; round < 200; ++round) {
    for (const char* algorithm : {"ring", "striped", "zigzag"}) {
      Case c = drawer.draw(algorithm);
      c.backward = true;
      c.heads = c.kv_heads = 1;  // Its blocks are then cut by rows.
      SCOPED_TRACE(case_key(c));
      const Plan plan = plan_of(c);
      const PlainCount plain(c, plan.visibility);
      const RingSharding sharding = ring_sharding_of(c, plan);
      const RingRoute route(c.ranks, plan.visibility, sharding);
      const RingPieces pieces(plan.visibility, route, Halving(c, plan.visibility, sharding));
      for (int cut = 0; cut < pieces.cut_count(); ++cut) {
        for (int pair = 0; pair < c.ranks * c.ranks; ++pair) {
          const int rank = pair / c.ranks;
          const int owner = pair % c.ranks;
          const Shard& keys = pieces.rows(owner, cut).keys;
          const int64_t pairs = plain.pairs(route.queries()[rank], keys);
          const int64_t taken = pieces.visiting_rows_taken(rank, owner, cut);
          ASSERT_EQ(taken > 0, pairs > 0);
          ASSERT_EQ(plain.pairs(route.queries()[rank], keys.rows(0, taken)), pairs);
        }
      }
    }
  }
}

TEST(Sizing, ARouteWithoutTablesIsTheOneWithThem) {
  CaseDrawer drawer(4);
  for (int round = 0; round < 500; ++round) {
    for (const char* algorithm : {"ring", "striped", "zigzag", "ring-decode"}) {
      Case c = drawer.draw(algorithm);
      c.documents.clear();
      c.query_documents.clear();
      c.ranks *= static_cast<int>(drawer.from(1, 4));
      const Plan plan = plan_of(c);
      if (!OneBandRoute::suits(c, plan.visibility)) continue;
      SCOPED_TRACE(case_key(c));
      const RingSharding sharding = ring_sharding_of(c, plan);
      const RingRoute tables(c.ranks, plan.visibility, sharding);
      const OneBandRoute direct(c.ranks, plan.visibility, sharding);
      ASSERT_EQ(direct.hops(), tables.hops());
      for (int place = 0; place < c.ranks; ++place) {
        ASSERT_EQ(direct.reach(place), tables.reach(place));
        ASSERT_EQ(direct.last_needed(place), tables.last_needed(place));
      }
    }
  }
}

// Returns the peer and the span of each transfer, and each span that an operation touches.
auto contents_of(const Step& step) {
  std::vector<std::tuple<int, Buffer, int64_t, int64_t>> contents;
  const auto add = [&](int peer, const Span& span) {
    contents.emplace_back(peer, span.buffer, span.offset, span.count);
  };
  for (const Transfer& transfer : step.transfers) add(transfer.peer, transfer.span);
  for (const Operation& operation : step.operations) {
    for (const Span& span : accesses_of(operation).reads) add(-1, span);
  }
  return contents;
}

// One document, or padding that hides nothing, means the same as neither. But then the ring takes
// its route from tables, and with padding it also counts the pairs of its cuts in the general way.
TEST(Sizing, ARingWithoutTablesHasTheStepsOfOneWithThem) {
  CaseDrawer drawer(5);
  for (int round = 0; round < 150; ++round) {
    for (const char* algorithm : {"ring", "striped", "zigzag", "hybrid"}) {
      Case c = drawer.draw(algorithm);
      if (is_padded(c.mask)) continue;
      c.documents.clear();
      c.query_documents.clear();
      c.page_size = 0;
      c.query_len = std::min(c.query_len, c.seq_len);
      if (drawer.one_in(2)) c.query_len = c.seq_len *= 40;
      SCOPED_TRACE(case_key(c));
      Case general = c;
      if (c.mask == Mask::causal && !c.edges.has_window()) {
        general.mask = Mask::padding_causal;
        general.lengths.assign(c.batch, c.seq_len);
      } else {
        general.documents = {c.seq_len};
      }
      const Plan plan = plan_of(c);
      const Plan expected = plan_of(general);
      ASSERT_EQ(plan.steps, expected.steps);
      for (int rank = 0; rank < c.ranks; ++rank) {
        for (int64_t index = 0; index < plan.steps; ++index)
          ASSERT_TRUE(contents_of(plan.step(rank, index)) ==
                      contents_of(expected.step(rank, index)));
      }
    }
  }
}

TEST(Sizing, MemoryIsThatOfAWalkThroughEveryStep) {
  CaseDrawer drawer(3);
  for (int round = 0; round < 300; ++round) {
    for (const Algorithm& algorithm : algorithms()) {
      const Case c = drawer.draw(algorithm.name);
      SCOPED_TRACE(case_key(c));
      const Plan plan = plan_of(c);
      MemorySizer sizer(c, plan);
      for (int rank = 0; rank < c.ranks; ++rank)
        ASSERT_EQ(sizer.bytes_of(rank), cost_of(c, plan, rank).memory_bytes) << "rank " << rank;
      const int rank = round % c.ranks;
      ASSERT_EQ(sizer.bytes_of(rank) + random_arrivals_bytes(c),
                cost_of(c, with_random_arrivals(c, plan), rank).memory_bytes);
    }
  }
}

TEST(Sizing, TheShareThatARehearsalValidatesIsAValidCaseWithTheSameMask) {
  CaseDrawer drawer(6);
  for (int round = 0; round < 500; ++round) {
    const Case c = drawer.draw(round % 2 == 0 ? "zigzag" : "tree");
    const Case share = one_rank_share(c);
    ASSERT_EQ(why_unsupported(share), std::nullopt) << case_key(c);
    ASSERT_TRUE(share.edges == c.edges);
    ASSERT_EQ(share.query_documents.empty(), c.query_documents.empty());
  }
}

TEST(Sizing, AZigzagsChunksHoldEachTokenOfADocumentOnce) {
  for (const int64_t period : {2, 6}) {
    for (int64_t begin = 0; begin < period; ++begin) {
      for (int64_t end = begin + 1; end < begin + 3 * period; ++end) {
        std::vector<int64_t> chunks;
        for (int64_t token = begin; token < end; ++token) chunks.push_back(token % period);
        std::ranges::sort(chunks);
        const ZigzagDocument document({begin, end}, period);
        for (int64_t token = begin; token < end; ++token) {
          const int64_t chunk = chunks[token - begin];
          EXPECT_EQ(document.chunk_at(token), chunk);
          EXPECT_EQ(document.tokens_of(chunk).size(), std::ranges::count(chunks, chunk));
        }
      }
    }
  }
}

}  // namespace
}  // namespace ringbench
