#include "tool/cases/sampler.hpp"

#include <gtest/gtest.h>

#include <functional>

namespace ringbench {
namespace {

// Feeds the sampler iterations that take `milliseconds(index)` until it has had enough.
Timing sampled(const TimingOptions& timing_options,
               const std::function<double(int)>& milliseconds) {
  Sampler sampler(timing_options);
  double seconds = 0;
  int index = 0;
  while (int64_t count = sampler.next_batch(seconds)) {
    for (; count > 0; --count, ++index) {
      sampler.add(milliseconds(index));
      seconds += milliseconds(index) / 1e3;
    }
  }
  return sampler.timing();
}

TEST(Sampler, ASlowFirstIterationLeavesTheMedianAlone) {
  const Timing timing = sampled({}, [](int i) { return i == 0 ? 900 : 20; });
  EXPECT_EQ(timing.median_ms, 20);
  EXPECT_EQ(timing.iqr_ms, 0);
}

TEST(Sampler, ACaseThatTakesAMinuteIsNotRepeated) {
  EXPECT_EQ(sampled({}, [](int) { return 60'000; }).samples_ms.size(), 1);
}

TEST(Sampler, NoisyCasesGetMoreSamplesThanSteadyOnes) {
  EXPECT_LT(sampled({}, [](int) { return 20; }).samples_ms.size(), 16);
  EXPECT_GT(sampled({}, [](int i) { return 15 + i * 7 % 11; }).samples_ms.size(), 100);
}

TEST(Sampler, TakesExactlyTheSamplesAskedFor) {
  const Timing timing = sampled({5}, [](int i) { return i + 1; });
  EXPECT_EQ(timing.samples_ms, (std::vector<double>{1, 2, 3, 4, 5}));
  EXPECT_EQ(timing.median_ms, 3);
  EXPECT_EQ(timing.min_ms, 1);
  EXPECT_EQ(timing.iqr_ms, 2);
}

TEST(Sampler, OverlappingSpreadsAreTooCloseToCall) {
  EXPECT_TRUE(too_close_to_call({{1, 2, 3, 4, 5}}, {{2, 3, 4, 5, 6}}));
  EXPECT_FALSE(too_close_to_call({{1, 2, 3, 4, 5}}, {{4, 5, 6, 7, 8}}));
}

}  // namespace
}  // namespace ringbench
