#include "tool/problem/readings.hpp"

#include <algorithm>
#include <map>

namespace ringbench {
namespace {

bool same_problem(const Job& a, const Job& b) {
  if (a.c.seq_len != b.c.seq_len || a.c.seed != b.c.seed) return false;  // spares most copies
  Case unsharded = a.c;
  unsharded.algorithm = b.c.algorithm;
  unsharded.ranks = b.c.ranks;
  unsharded.ulysses_size = b.c.ulysses_size;
  return unsharded == b.c && a.checking.inputs == b.checking.inputs &&
         a.checking.input_std == b.checking.input_std;
}

}  // namespace

std::optional<bool> plain_allclose_fails(const Result& result) {
  std::optional<bool> fails;
  for (const Check& check : result.checks) {
    if (check.pattern == Pattern::random && check.tensor != TensorId::lse)
      fails = fails.value_or(false) || !check.allclose;
  }
  return fails;
}

bool went_as_it_should(const Result& result) {
  if (result.status == Status::rehearsed) return true;
  return result.status == (result.job.checking.fault.empty() ? Status::pass : Status::fail);
}

const Result* on_one_rank(const Result& result, const std::vector<Result>& all) {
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

std::optional<double> row_error_in(const Result* other, const Check& check) {
  if (other == nullptr) return {};
  for (const Check& twin : other->checks) {
    if (twin.tensor == check.tensor && twin.pattern == check.pattern) return twin.max_row_error;
  }
  return {};
}

std::optional<double> error_growth(const Result& result, const Result* one_rank) {
  std::map<TensorId, std::pair<double, double>> errors;  // by tensor: here, and on one rank
  for (const Check& check : result.checks) {
    const auto there = row_error_in(one_rank, check);
    if (!there || check.tensor == TensorId::lse) continue;
    auto& [own, other] = errors[check.tensor];
    own = std::max(own, check.max_row_error);
    other = std::max(other, *there);
  }
  std::optional<double> growth;
  for (const auto& [tensor, pair] : errors) {
    if (pair.second > 0) growth = std::max(growth.value_or(0), pair.first / pair.second);
  }
  return growth;
}

}  // namespace ringbench
