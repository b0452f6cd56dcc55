#include <gtest/gtest.h>

#include "tests/unit/tool/made_up_function.hpp"

namespace ringbench::made_up {
namespace {

using Kinds = std::vector<int>;

// The plain case, with a window, with documents, with both, and on two ranks. Each is first run
// forward and then backward.
std::vector<Job> small_suite() {
  const auto window = [](Case& c) { c.edges.window = 30; };
  const auto documents = [](Case& c) { c.documents = {40, 8, 48}; };
  const auto both = [&](Case& c) {
    window(c);
    documents(c);
  };
  std::vector<Job> jobs;
  for (Job job : {plain_job(), plain_job(window), plain_job(documents), plain_job(both),
                  plain_job([](Case& c) { c.ranks = 2; })}) {
    jobs.push_back(job);
    job.c.backward = true;
    jobs.push_back(job);
  }
  return jobs;
}

class FailureKinds : public testing::TestWithParam<bool> {
 protected:
  static bool shrinks() { return GetParam(); }

  // It also checks that just the first of each kind was shrunk.
  static Kinds kinds_of(Function function, const std::vector<Job>& jobs = small_suite()) {
    Kinds kinds;
    for (const Result& result : function.validate(jobs, shrinks())) {
      const int kind = result.impl->kind;
      const bool is_first = kind > 0 && std::ranges::count(kinds, kind) == 0;
      EXPECT_EQ(result.impl->smallest.has_value(), is_first && shrinks());
      kinds.push_back(kind);
    }
    EXPECT_EQ(function.searched.empty(), !shrinks());
    return kinds;
  }
};

TEST_P(FailureKinds, ABugThatShowsEverywhereIsOneKind) {
  Function function{[](const Job& job) {
    if (job.c.backward) return wrong_in({TensorId::out, TensorId::dq, TensorId::dk});
    return wrong_in({TensorId::out});
  }};
  EXPECT_EQ(kinds_of(function), Kinds(10, 1));

  std::vector<Job> plainest_last = small_suite();
  std::ranges::reverse(plainest_last);
  plainest_last.erase(plainest_last.begin(), plainest_last.begin() + 2);
  EXPECT_EQ(kinds_of(function, plainest_last), Kinds(8, 1));
}

TEST_P(FailureKinds, TwoIgnoredMasksAreTwoKinds) {
  EXPECT_EQ(kinds_of(wrong_when(
                [](const Case& c) { return c.edges.window > 0 || !c.documents.empty(); })),
            (Kinds{0, 0, 1, 1, 2, 2, 1, 1, 0, 0}));
}

TEST_P(FailureKinds, OutcomesAndPlacesAreToldApart) {
  Function function{[](const Job& job) {
    if (job.c.ranks == 2) return ended(Outcome::hung, "at mine.py:9");
    if (!job.c.documents.empty()) return ended(Outcome::unsupported);
    return ended(Outcome::crashed, job.c.backward ? "at mine.py:9" : "at mine.py:5");
  }};
  EXPECT_EQ(kinds_of(function), (Kinds{1, 2, 1, 2, 0, 0, 0, 0, 3, 3}));
}

TEST_P(FailureKinds, ABugInEveryCaseHidesNoneInAnotherTensor) {
  Function function{[](const Job& job) {
    if (job.c.edges.window > 0) return wrong_in({TensorId::out, TensorId::lse});
    if (job.c.backward && !job.c.documents.empty()) return wrong_in({TensorId::lse, TensorId::dk});
    return wrong_in({TensorId::lse});
  }};
  EXPECT_EQ(kinds_of(function), (Kinds{1, 1, 2, 2, 1, 3, 2, 2, 1, 1}));
  if (!shrinks()) return;
  const std::vector<Result> results = function.validate(small_suite());
  EXPECT_GT(results[2].impl->smallest->c.edges.window, 0);
  EXPECT_FALSE(results[5].impl->smallest->c.documents.empty());
}

TEST_P(FailureKinds, AnLseThatIsSlightlyOffExplainsOnlySlightErrors) {
  Function function{[](const Job& job) {
    Result result = wrong_in({TensorId::lse});
    result.checks[0].max_abs_error = 0.02;
    result.checks[0].worst.expected = 5;
    if (job.c.backward) result.checks.push_back({.tensor = TensorId::dq, .max_row_error = 0.03});
    if (job.c.edges.window > 0)
      result.checks.push_back({.tensor = TensorId::out, .max_row_error = 1});
    return result;
  }};
  EXPECT_EQ(kinds_of(function), (Kinds{1, 1, 2, 2, 1, 1, 2, 2, 1, 1}));
}

TEST_P(FailureKinds, AChangedInputHidesNoWrongResult) {
  Function function{[](const Job& job) {
    Result result = ended(Outcome::wrong, "changes k");
    if (job.c.edges.window > 0) result = wrong_in({TensorId::out});
    result.impl->changed_inputs = true;
    return result;
  }};
  EXPECT_EQ(kinds_of(function), (Kinds{1, 1, 2, 2, 1, 1, 2, 2, 1, 1}));
}

TEST_P(FailureKinds, LooseRoundingHidesNoGrossErrorInTheSameTensor) {
  Function function{[](const Job& job) {
    Result result = wrong_in({TensorId::out});
    result.checks[0].share_of_bound = job.c.backward ? 8 : 2;
    if (job.c.edges.window > 0) result.checks[0].share_of_bound = 60;
    return result;
  }};
  EXPECT_EQ(kinds_of(function), (Kinds{1, 1, 2, 2, 1, 1, 2, 2, 1, 1}));
  if (!shrinks()) return;
  EXPECT_GT(function.validate(small_suite())[2].impl->smallest->c.edges.window, 0);
}

TEST_P(FailureKinds, OneErrorIsOneKindInEveryDtype) {
  Function function{[](const Job& job) {
    Result result = wrong_in({TensorId::dk});
    result.checks[0].max_row_error = 0.04;
    result.checks[0].share_of_bound = job.c.dtype == DType::fp32 ? 900 : 2;
    return result;
  }};
  const Job in_fp32 = plain_job([](Case& c) { c.dtype = DType::fp32; });
  EXPECT_EQ(kinds_of(function, {plain_job(), in_fp32}), (Kinds{1, 1}));
}

TEST_P(FailureKinds, AWrongOutExplainsNoGradientWhereOutIsRight) {
  Function function{[](const Job& job) {
    if (job.c.edges.window == 0) return wrong_in({TensorId::out});
    return job.c.backward ? wrong_in({TensorId::dk}) : ended(Outcome::right);
  }};
  EXPECT_EQ(kinds_of(function), (Kinds{1, 1, 0, 2, 1, 1, 0, 2, 1, 1}));
}

INSTANTIATE_TEST_SUITE_P(WithAndWithoutShrinking, FailureKinds, testing::Bool());

}  // namespace
}  // namespace ringbench::made_up
