#include "tool/cases/breakdown.hpp"

#include <gtest/gtest.h>

namespace ringbench {
namespace {

TEST(Breakdown, NamesWhatBoundsACase) {
  // The first has long transfers, but they are hidden.
  EXPECT_EQ(conclude({{100, 60}, {98, 60}}, 103, 103).bound, Bound::kernel);
  EXPECT_EQ(conclude({{100, 150}, {100, 150}}, 170, 165).bound, Bound::link);
  EXPECT_EQ(conclude({{33, 5}, {100, 5}}, 101, 101).sentence,
            "Bound by imbalance: rank 1 computes for 1.50 times as long as the mean rank, and the "
            "others wait for it.");
}

TEST(Breakdown, TimeThatNoPartTakesIsBlamedOnNone) {
  const Breakdown waiting = conclude({{100, 1}, {100, 1}}, 130, 130);
  EXPECT_EQ(waiting.bound, Bound::unexplained);
  EXPECT_TRUE(waiting.sentence.starts_with("Unexplained: 22% of the time")) << waiting.sentence;
}

TEST(Breakdown, ItHasToExplainTheTimeInTheTable) {
  EXPECT_EQ(conclude({{100, 0}}, 100, 105).bound, Bound::kernel);
  EXPECT_EQ(conclude({{100, 0}}, 100, 150).bound, Bound::unexplained);
}

TEST(Breakdown, APartCannotTakeLongerThanTheWhole) {
  EXPECT_EQ(conclude({{150, 1}, {100, 1}}, 100, 100).bound, Bound::unexplained);
}

TEST(Breakdown, UnexplainedTimeIsNamedBesideALargerLoss) {
  const Breakdown both = conclude({{100, 70}, {100, 70}}, 200, 200);
  EXPECT_EQ(both.bound, Bound::link);
  EXPECT_TRUE(both.sentence.ends_with("Another 15% of the time is unexplained.")) << both.sentence;
}

}  // namespace
}  // namespace ringbench
