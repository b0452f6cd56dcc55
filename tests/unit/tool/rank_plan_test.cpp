// This tests the edit that lets one rank try a kernel's merges.
#include <gtest/gtest.h>

#include "tool/plan/algorithms.hpp"
#include "tool/verify/editable_plan.hpp"
#include "tool/verify/rank_plan.hpp"

namespace ringbench {
namespace {

TEST(KeysInThirds, OneRankStartsAStateUpdatesItInPlaceAndFinishesIt) {
  const Job job{.c = {.seq_len = 10, .query_len = 10, .head_dim = 8, .value_dim = 8},
                .checking = {.keys_in_thirds = true}};
  const Plan original = plan_of(job.c);
  const Plan edited = rank_plan_of(job, original, sample_of(job, original), 0).plan;
  EditablePlan plan(job.c, edited, 0);
  const std::vector<op::Attend*> calls = plan.all<op::Attend>();
  ASSERT_EQ(calls.size(), 3);

  const Buffer state = calls[0]->result.out.buffer;
  EXPECT_FALSE(calls[0]->prior.out);
  EXPECT_EQ(calls[1]->prior.out.buffer, state);
  EXPECT_EQ(calls[1]->result.out.buffer, state);
  EXPECT_EQ(calls[2]->prior.out.buffer, state);
  EXPECT_EQ(calls[2]->result.out.buffer, view_of(plan.ports.outputs, TensorId::out).buffer);
  int64_t pairs = 0;
  for (const op::Attend* call : calls) pairs += plan.pairs(call->pairing);
  EXPECT_EQ(pairs, 55);
}

}  // namespace
}  // namespace ringbench
