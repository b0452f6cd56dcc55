#include "tool/run/explain.hpp"

#include <gtest/gtest.h>

namespace ringbench {
namespace {

TEST(Breakdown, NamesWhatBoundsACase) {
  EXPECT_EQ(conclude({{100, 60}, {98, 60}}, 103).bound, "kernel");  // long transfers, but hidden
  EXPECT_EQ(conclude({{100, 150}, {100, 150}}, 170).bound, "link");
  EXPECT_EQ(conclude({{33, 5}, {100, 5}}, 101).sentence,
            "Bound by imbalance: rank 1 computes for 1.50 times as long as the mean rank, and the "
            "others wait for it.");
}

TEST(Breakdown, NoiseIsNotBlamedOnALinkThatIsIdle) {
  EXPECT_EQ(conclude({{100, 1}, {100, 1}}, 130).bound, "kernel");
}

}  // namespace
}  // namespace ringbench
