// The turns of a ring's backward pass: their balance, their launches and their tiles.
#include "tool/plan/halving.hpp"

#include <gtest/gtest.h>

#include <random>

#include "tests/unit/tool/drawn_masks.hpp"
#include "tests/unit/tool/proof.hpp"
#include "tool/formats/results/case_key.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/plan/outline.hpp"

namespace ringbench {
namespace {

Case zigzag(int ranks, int64_t length, int64_t kv_heads, std::vector<int64_t> documents = {}) {
  Case c{.algorithm = "zigzag",
         .ranks = ranks,
         .seq_len = length,
         .query_len = length,
         .heads = kv_heads,
         .kv_heads = kv_heads,
         .head_dim = 1,
         .value_dim = 1,
         .backward = true};
  c.documents = std::move(documents);
  return c;
}

// The same ring, with a group in the place of each rank.
Case as_hybrid(Case c, int group_size) {
  c.algorithm = "hybrid";
  c.ulysses_size = group_size;
  c.ranks *= group_size;
  c.heads *= group_size;
  return c;
}

std::vector<int64_t> drawn_documents(std::mt19937& random, int64_t length) {
  std::vector<int64_t> documents;
  const int64_t longest = length >> (random() % 4);
  for (int64_t left = length; left > 0; left -= documents.back()) {
    documents.push_back(std::min<int64_t>(left, 1 + random() % longest));
  }
  return documents;
}

std::vector<op::Pairing> backward_launches(const Step& step) {
  std::vector<op::Pairing> launches;
  for (const Operation& operation : step.operations) {
    if (const auto* o = std::get_if<op::AttendBackward>(&operation)) launches.push_back(o->pairing);
  }
  return launches;
}

// Every turn is near the busiest, in at most so many launches, and so no transfer is exposed.
void expect_even_turns(const Case& c, double least_share, size_t most_launches) {
  SCOPED_TRACE(testing::Message() << c.algorithm << " on " << c.ranks << ", " << c.kv_heads
                                  << " KV heads, " << testing::PrintToString(c.documents));
  const Outline outline = outline_of(c);
  const Plan plan = plan_of(c);
  ASSERT_EQ(std::ssize(outline.turns), 2 * c.ranks / std::max<int64_t>(c.ulysses_size, 1));
  for (int rank = 0; rank < c.ranks; ++rank) {
    for (const int64_t index : outline.turns) {
      const StepCost& turn = outline.ranks[rank].cost->steps[index];
      ASSERT_GE(turn.backward_pairs, least_share * outline.busiest_turn_pairs) << index;
      ASSERT_LE(backward_launches(plan.step(rank, index)).size(), most_launches);
    }
  }
}

TEST(Halving, ZigzagsTurnsAreEven) {
  for (const int ranks : {2, 3, 8}) {
    for (const int64_t length : {65536, 70001}) {
      expect_even_turns(zigzag(ranks, length, 8), 0.999, 1);
      expect_even_turns(as_hybrid(zigzag(ranks, length, 8), 2), 0.999, 1);
      expect_even_turns(zigzag(ranks, length, 1), 0.9, 2);
      expect_even_turns(zigzag(ranks, length, 3), 0.9, 2);
      expect_even_turns(as_hybrid(zigzag(ranks, length, 2), 4), 0.9, 2);
    }
  }
}

TEST(Halving, ZigzagsTurnsAreEvenWithPackedDocuments) {
  constexpr int64_t kLength = 65536;
  std::mt19937 random(1);
  for (int draw = 0; draw < 30; ++draw) {
    const std::vector<int64_t> documents = drawn_documents(random, kLength);
    expect_even_turns(zigzag(4, kLength, 2, documents), 0.99, 1);
    expect_even_turns(zigzag(4, kLength, 1, documents), 0.8, 2);
    expect_even_turns(as_hybrid(zigzag(4, kLength, 1, documents), 2), 0.8, 2);
  }
}

TEST(Halving, ZigzagsTurnsAreEvenUnderShortBlocks) {
  Case c = zigzag(8, 65536, 1);
  c.edges.block_causal = 32;
  expect_even_turns(c, 0.9, 2);
}

TEST(Halving, TheTwoHalvesCarryEqualBytes) {
  std::mt19937 random(2);
  for (int draw = 0; draw < 20; ++draw) {
    const Outline outline = outline_of(zigzag(4, 65536, 1, drawn_documents(random, 65536)));
    const std::vector<StepCost>& steps = outline.ranks[0].cost->steps;
    const int64_t last = outline.turns.back();  // this turn and the one before send only gradients
    EXPECT_EQ(steps[last].sent_bytes, steps[last - 1].sent_bytes);
  }
}

// The scores that a kernel computes for one head, masked or not: each tile of keys meets, in tiles
// of 64, all the queries from the first to the last that sees any of it.
int64_t tile_area(const Visibility& visibility, const Shard& queries, const Shard& keys) {
  const auto seen_by = transpose(intervals_of(visibility, queries, keys), 1, keys.size());
  int64_t area = 0;
  for (int64_t top = 0; top < keys.size(); top += kKeyTileRows) {
    const int64_t bottom = std::min(top + kKeyTileRows, keys.size()) - 1;
    area += kKeyTileRows * round_up(seen_by[bottom].last - seen_by[top].first, 64);
  }
  return area;
}

TEST(Halving, AddsNoMaskedWorkToThatOfWholeBlocks) {
  std::mt19937 random(3);
  for (int draw = 0; draw < 12; ++draw) {
    Case c = zigzag(3, 9216, 1 + draw % 2);  // the middle row starts a tile
    if (draw >= 2) c.documents = drawn_documents(random, c.seq_len);
    const Plan plan = plan_of(c);
    int64_t in_halves = 0;
    for (int64_t index = 0; index < plan.steps; ++index) {
      for (const op::Pairing& p : backward_launches(plan.step(1, index))) {
        in_halves += p.q.shape.heads * tile_area(plan.visibility, p.queries, p.keys);
      }
    }
    int64_t whole = 0;
    for (int owner = 0; owner < c.ranks; ++owner) {
      whole += c.heads * tile_area(plan.visibility, plan.queries(1), plan.keys(owner));
    }
    EXPECT_EQ(in_halves, whole) << draw;
  }
}

// The sum of each turn's heaviest rank, which is how long the ring takes, had every block been cut
// at its middle row.
double heaviest_turns_if_cut_in_the_middle(const Case& c) {
  const Plan plan = plan_of(c);
  int64_t sum = 0;
  for (int turn = 0; turn < 2 * c.ranks; ++turn) {
    int64_t heaviest = 0;
    for (int rank = 0; rank < c.ranks; ++rank) {
      const Shard keys = plan.keys((rank + c.ranks - turn / 2) % c.ranks);
      const int64_t middle = keys.size() / 2;
      const Shard half = turn % 2 == 0 ? keys.rows(0, middle) : keys.rows(middle, keys.size());
      heaviest = std::max(heaviest, count_pairs(plan.visibility, plan.queries(rank), half));
    }
    sum += heaviest;
  }
  return static_cast<double>(sum * c.heads);
}

TEST(Halving, IsNoWorseThanTheMiddleRowUnderAnyMask) {
  std::mt19937 random(4);
  const std::array algorithms = {"ring", "striped", "zigzag", "zigzag", "zigzag"};
  for (int draw = 0; draw < 500; ++draw) {
    const int ranks = 2 + static_cast<int>(random() % 7);
    const int64_t length = 1000 + static_cast<int64_t>(random() % 60000);
    const auto up_to_length = [&] { return 1 + static_cast<int64_t>(random()) % length; };
    Case c = zigzag(ranks, length, draw % 4 == 0 ? 2 : 1);
    c.algorithm = algorithms[draw % algorithms.size()];
    c.mask = static_cast<Mask>(random() % 4);
    if (is_padded(c.mask)) c.lengths = {up_to_length()};
    if (random() % 3 == 0) c.documents = drawn_documents(random, length);
    draw_edges(c, draw % 3 == 0 ? 16 : length, [&](int64_t least, int64_t most) {
      return least + static_cast<int64_t>(random()) % (most - least + 1);
    });

    const Outline outline = outline_of(c);
    double sum = 0;
    for (const int64_t index : outline.turns) {
      const auto pairs = [&](const RankOutline& r) { return r.cost->steps[index].backward_pairs; };
      sum += pairs(std::ranges::max(outline.ranks, {}, pairs));
    }
    EXPECT_LE(sum / heaviest_turns_if_cut_in_the_middle(c), 1.01) << case_key(c);
  }
}

// The property test's blocks are shorter than a tile, so they are never cut in several places.
TEST(Halving, BlocksInSeveralPiecesAreProved) {
  std::vector<Case> cases = {zigzag(2, 1027, 1), zigzag(3, 1700, 1, {1600, 40, 60}),
                             zigzag(2, 1700, 1, {30, 1000, 200, 250, 220}),
                             as_hybrid(zigzag(2, 1024, 1), 2)};
  cases[0].batch = 2;
  cases[0].layout = Layout::bhsd;
  cases[1].packing = Packing::qkvpacked;
  for (const Case& c : cases) {
    const Plan plan = plan_of(c);
    size_t most_launches = 0;
    for (int64_t index = 0; index < plan.steps; ++index) {
      most_launches = std::max(most_launches, backward_launches(plan.step(0, index)).size());
    }
    EXPECT_EQ(most_launches, 2) << c.seq_len;
    EXPECT_EQ(disprove(c, plan), "") << c.seq_len;
  }
}

}  // namespace
}  // namespace ringbench
