#include <gtest/gtest.h>

#include <set>

#include "tool/plan/algorithms.hpp"
#include "tool/verify/sample.hpp"

namespace ringbench {
namespace {

TEST(SampledHeads, EachHasARealRow) {
  for (const char* algorithm : {"tree", "dcp"}) {
    for (const int64_t heads : {64, 67, 128}) {
      const Job job{.c = {.algorithm = algorithm,
                          .ranks = 8,
                          .seq_len = 1 << 24,
                          .query_len = 4,
                          .batch = 3,
                          .heads = heads,
                          .head_dim = 128,
                          .value_dim = 128,
                          .mask = Mask::padding_causal,
                          .lengths = {1 << 24, 1 << 23, 1 << 22},
                          .query_lengths = {4, 1, 2}}};
      const Sample sample = sample_of(job, plan_of(job.c));
      ASSERT_FALSE(sample.complete);
      std::set<int64_t> sampled;
      for (const RowId& row : sample.queries) {
        if (row.token < job.c.real_queries(row.batch)) sampled.insert(row.head);
      }
      EXPECT_EQ(std::ssize(sampled), heads) << algorithm;
    }
  }
}

}  // namespace
}  // namespace ringbench
