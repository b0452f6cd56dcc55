#include "tool/problem/result_metrics.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "tool/base/text.hpp"

namespace ringbench {
namespace {

bool same_problem(const Job& a, const Job& b) {
  // This test spares most pairs the copy below.
  if (a.c.seq_len != b.c.seq_len || a.c.seed != b.c.seed) return false;
  Case unsharded = a.c;
  unsharded.algorithm = b.c.algorithm;
  unsharded.ranks = b.c.ranks;
  unsharded.ulysses_size = b.c.ulysses_size;
  return unsharded == b.c && a.checking.inputs == b.checking.inputs &&
         a.checking.input_std == b.checking.input_std;
}

double whole_percent(double share) { return std::nearbyint(100 * share); }

}  // namespace

std::optional<bool> plain_allclose_fails(const Result& result) {
  std::optional<bool> fails;
  for (const Check& check : result.checks) {
    if (check.pattern == Pattern::random && check.tensor != TensorId::lse)
      fails = fails.value_or(false) || !check.allclose;
  }
  return fails;
}

bool has_expected_status(const Result& result) {
  if (result.status == Status::rehearsed) return true;
  if (result.job.checking.fault.empty()) return result.status == Status::pass;
  return result.status == Status::fail;
}

bool has_verdict(const Result& result) {
  if (result.impl && result.impl->failed()) return true;
  return result.status != Status::skipped && result.status != Status::error;
}

bool answers_request(const std::vector<Result>& results) {
  return std::ranges::any_of(
      results, [](const Result& result) { return !result.job.added && has_verdict(result); });
}

bool exceeds_ceiling(const Result& result) {
  // On one rank, only `naive` has an efficiency other than 1, and it may well be the faster.
  if (result.job.c.ranks == 1 || !result.timing || !result.timing->efficiency) return false;
  return whole_percent(*result.timing->efficiency) > whole_percent(result.timing->ceiling);
}

bool exceeds_peak(const Timing& timing) {
  return whole_percent(timing.share_of_limit.value_or(0)) > 100;
}

std::vector<std::string> impossible_figures(const Result& result) {
  std::vector<std::string> sentences;
  if (exceeds_ceiling(result) && result.job.c.has_impl()) {
    sentences.push_back(
        text("An efficiency of {:.0f}% is more than sharding can explain: on one rank the function "
             "does more work, was disturbed, or had less cache for its data.",
             100 * *result.timing->efficiency));
  } else if (exceeds_ceiling(result)) {
    sentences.push_back(
        text("An efficiency of {:.0f}% is above the plan's ceiling of {:.0f}%, so sharding cannot "
             "explain it: the run on one rank was disturbed, or had less cache for its data.",
             100 * *result.timing->efficiency, 100 * result.timing->ceiling));
  }
  if (result.timing && exceeds_peak(*result.timing)) {
    sentences.push_back(
        text("A rate of {:.0f}% of the machine's peak is impossible: something else was running "
             "while the peak was measured, or the case's data stayed in a cache.",
             100 * *result.timing->share_of_limit));
  }
  return sentences;
}

const Result* one_rank_result(const Result& result, const std::vector<Result>& all) {
  if (result.job.c.ranks == 1) return nullptr;
  const Result* found = nullptr;
  for (const Result& other : all) {
    if (other.job.c.ranks != 1 || other.checks.empty() || !other.job.checking.fault.empty() ||
        !same_problem(result.job, other.job)) {
      continue;
    }
    if (found == nullptr || other.job.c.algorithm == result.job.c.algorithm) found = &other;
  }
  return found;
}

std::optional<double> one_rank_row_error(const Result* one_rank, const Check& check) {
  // Two unknown tensors need not be the same one.
  if (one_rank == nullptr || check.tensor == TensorId::unknown) return {};
  for (const Check& other : one_rank->checks) {
    if (other.tensor == check.tensor && other.pattern == check.pattern) return other.max_row_error;
  }
  return {};
}

std::optional<double> error_growth(const Result& result, const Result* one_rank) {
  struct WorstErrors {
    double own = 0;
    double one_rank = 0;
  };
  std::map<TensorId, WorstErrors> by_tensor;
  for (const Check& check : result.checks) {
    const std::optional<double> one_rank_error = one_rank_row_error(one_rank, check);
    if (!one_rank_error || check.tensor == TensorId::lse) continue;
    WorstErrors& worst = by_tensor[check.tensor];
    worst.own = std::max(worst.own, check.max_row_error);
    worst.one_rank = std::max(worst.one_rank, *one_rank_error);
  }
  std::optional<double> growth;
  for (const auto& [tensor, worst] : by_tensor) {
    if (worst.one_rank > 0) growth = std::max(growth.value_or(0), worst.own / worst.one_rank);
  }
  return growth;
}

}  // namespace ringbench
