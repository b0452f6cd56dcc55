#include <gtest/gtest.h>

#include "tool/advise/measured.hpp"
#include "tool/problem/result_metrics.hpp"

namespace ringbench {
namespace {

Result timed_on(const std::string& algorithm, int ranks, double median_ms, double ceiling = 1) {
  Result result{.status = Status::pass,
                .timing = Timing{.median_ms = median_ms, .ceiling = ceiling}};
  result.job.c.algorithm = algorithm;
  result.job.c.ranks = ranks;
  return result;
}

TEST(ImpossibleFigures, AnEfficiencyAboveTheCeilingPutsItsBaselineInDoubt) {
  std::vector<Result> results = {
      timed_on("naive", 1, 50),         timed_on("zigzag", 1, 100),
      timed_on("ring", 1, 120),         timed_on("zigzag", 2, 49.9),
      timed_on("ring", 2, 75, 2.0 / 3), timed_on("ring", 4, 44, 4.0 / 7)};
  add_speedups(results);
  EXPECT_EQ(doubtful_baselines(results), std::vector<size_t>{2});
  EXPECT_TRUE(impossible_figures(results[0]).empty());
  EXPECT_TRUE(impossible_figures(results[3]).empty());
  EXPECT_TRUE(impossible_figures(results[4])
                  .at(0)
                  .starts_with("An efficiency of 80% is above the plan's ceiling of 67%"));

  results[2].timing->median_ms = 100;
  add_speedups(results);
  EXPECT_TRUE(doubtful_baselines(results).empty());
}

TEST(ImpossibleFigures, ARateAboveThePeakIsNamed) {
  Result result = timed_on("ring", 1, 100);
  result.timing->share_of_limit = 0.99;
  EXPECT_TRUE(impossible_figures(result).empty());
  result.timing->share_of_limit = 1.25;
  EXPECT_TRUE(impossible_figures(result).at(0).starts_with("A rate of 125% of the machine's peak"));
}

}  // namespace
}  // namespace ringbench
