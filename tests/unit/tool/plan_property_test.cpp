#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "tests/unit/tool/drawn_masks.hpp"
#include "tests/unit/tool/proof.hpp"
#include "tool/plan/algorithms.hpp"

namespace ringbench {
namespace {

int64_t draw(int64_t least, int64_t most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

bool chance(int64_t one_in) { return draw(1, one_in) == one_in; }

std::vector<int64_t> draw_each(int64_t count, int64_t most) {
  std::vector<int64_t> values(count);
  for (int64_t& value : values) value = draw(1, most);
  return values;
}

Case draw_case() {
  Case c{.algorithm = std::string(algorithms()[draw(0, std::ssize(algorithms()) - 1)].name)};
  c.ranks = is_baseline(c) ? 1 : static_cast<int>(draw(1, 9));
  c.ring_seq_size = chance(3) ? draw(1, 6) : 0;
  c.seq_len = draw(1, 40);
  if (chance(4)) c.seq_len = round_up(c.seq_len, c.ranks);  // equal shards allow collectives
  c.query_len = chance(3) ? draw(1, 40) : c.seq_len;
  c.batch = draw(1, 2);
  c.kv_heads = chance(8) ? draw(8, 9) : draw(1, 3);  // from 8, allgather takes two at a time
  c.heads = c.kv_heads * draw(1, 3);
  if (c.algorithm == "ulysses") c.ranks = static_cast<int>(draw(1, std::min<int64_t>(c.heads, 9)));
  if (c.algorithm == "hybrid") {
    c.ulysses_size = draw(1, std::min<int64_t>(c.heads, 4));
    c.ranks = static_cast<int>(c.ulysses_size * draw(1, 4));
  }
  c.head_dim = c.value_dim = 1;
  c.mask = static_cast<Mask>(draw(0, 3));
  if (is_padded(c.mask)) c.lengths = draw_each(c.batch, c.seq_len);
  if (is_padded(c.mask) && chance(3)) c.query_lengths = draw_each(c.batch, c.query_len);
  for (int64_t left = chance(3) ? c.seq_len : 0; left > 0; left -= c.documents.back()) {
    c.documents.push_back(draw(1, left));
  }
  draw_edges(c, 12, draw);
  c.sinks = chance(2);
  c.alibi = chance(2);
  c.page_size = !is_baseline(c) && chance(3) ? draw(1, 5) : 0;
  c.backward = !decodes(c) && !is_baseline(c) && chance(2);
  c.layout = static_cast<Layout>(draw(0, 2));
  c.packing = static_cast<Packing>(draw(0, 2));
  return c;
}

TEST(Plans, ComputeEveryVisiblePairOnceAndMatchEveryTransfer) {
  setenv("RC_PARAMS", "seed=1 max_success=3000", 0);
  EXPECT_TRUE(rc::check([] {
    const Case c = draw_case();
    RC_ASSERT(!why_unsupported(c));
    RC_ASSERT(disprove(c, plan_of(c)) == "");
  }));
}

}  // namespace
}  // namespace ringbench
