#include "tool/cases/breakdown.hpp"

#include <gtest/gtest.h>

namespace ringbench {
namespace {

TEST(Breakdown, NamesWhatBoundsACase) {
  EXPECT_EQ(conclude({{100, 60}, {98, 60}}, 103).bound,
            Bound::kernel);  // long transfers, but hidden
  EXPECT_EQ(conclude({{100, 150}, {100, 150}}, 170).bound, Bound::link);
  EXPECT_EQ(conclude({{33, 5}, {100, 5}}, 101).sentence,
            "Bound by imbalance: rank 1 computes for 1.50 times as long as the mean rank, and the "
            "others wait for it.");
}

TEST(Breakdown, NoiseIsNotBlamedOnALinkThatIsIdle) {
  EXPECT_EQ(conclude({{100, 1}, {100, 1}}, 130).bound, Bound::kernel);
}

}  // namespace
}  // namespace ringbench
