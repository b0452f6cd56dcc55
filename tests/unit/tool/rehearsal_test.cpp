#include <gtest/gtest.h>

#include "tool/cases/rehearsal/step_times.hpp"

namespace ringbench {
namespace {

TEST(Rehearsal, EachStepTakesAsLongAsItsSlowestRank) {
  StepTimes times(2, 3);
  times.add(0, {4, 1, 0});
  times.add(1, {2, 5, 0});
  EXPECT_EQ(times.samples_ms(), std::vector<double>{9});

  const Rehearsal found = times.conclude({8e6, 20e6, 300});
  EXPECT_EQ(found.compute_ms, (std::vector<double>{5, 7}));
  EXPECT_EQ(found.busiest_rank, 1);
  EXPECT_DOUBLE_EQ(found.imbalance, 7.0 / 6);
  EXPECT_EQ(found.link_gb_per_s, 4.0);  // 20 MB in 5 ms, which is more than 8 MB in 4 ms
  EXPECT_EQ(found.exposed_bytes, 300);
  EXPECT_FALSE(times.conclude({0, 0, 300}).link_gb_per_s);
}

TEST(Rehearsal, OneDisturbedTurnInEveryRoundDoesNotMoveTheMedian) {
  StepTimes times(3, 1);
  for (int round = 0; round < 3; ++round) {
    for (int rank = 0; rank < 3; ++rank) times.add(rank, {rank == round ? 50.0 : 1.0});
  }
  EXPECT_EQ(times.samples_ms(), (std::vector<double>{1, 1, 50}));
}

}  // namespace
}  // namespace ringbench
