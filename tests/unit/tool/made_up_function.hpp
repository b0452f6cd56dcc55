// A user's function that exists only as a rule for which cases fail, for the tests of shrinking.
#pragma once

#include <cmath>

#include "tool/impl/failure_kinds.hpp"
#include "tool/problem/case_fields.hpp"

namespace ringbench::made_up {

inline Result wrong_in(const std::vector<TensorId>& tensors) {
  Result result{.status = Status::fail, .impl = ImplResult{.outcome = Outcome::wrong}};
  for (const TensorId tensor : tensors) result.checks.push_back({.tensor = tensor});
  return result;
}

inline Result ended(Outcome outcome, const std::string& symptom = "") {
  return {.impl = ImplResult{.outcome = outcome, .symptom = symptom}};
}

inline Result wrong_out_if(bool is_wrong) {
  return is_wrong ? wrong_in({TensorId::out, TensorId::lse}) : ended(Outcome::right);
}

// The conformance suite's plain case, after `change`.
inline Job plain_job(const std::function<void(Case&)>& change = [](Case&) {}) {
  Case c{.ranks = 4, .seq_len = 96, .heads = 4, .kv_heads = 4, .head_dim = 32, .impl = "mine.py"};
  change(c);
  if (c.query_len == 0) c.query_len = c.seq_len;
  if (c.value_dim == 0) c.value_dim = c.head_dim;
  if (c.scale == 1) c.scale = 1 / std::sqrt(c.head_dim);
  return {.c = c};
}

inline std::string flags_of(const Job& job) {
  return changed_flags(job.c, kRuns, {"algorithm", "impl"});
}

struct Function {
  std::function<Result(const Job&)> rule;
  std::vector<Job> searched;  // These were tried without a diagnosis, in this order.
  std::vector<Job> diagnosed;

  Result run(const Job& job) const {
    Result result = rule(job);
    result.job = job;
    return result;
  }

  // Runs the jobs as a suite, and sorts the failures.
  std::vector<Result> validate(const std::vector<Job>& jobs, bool shrinks = true) {
    std::vector<Result> results;
    results.reserve(jobs.size());
    for (const Job& job : jobs) results.push_back(run(job));
    const auto try_job = [this](const Job& job, Diagnose diagnose) {
      Result result = run(job);
      if (diagnose == Diagnose::yes) result.findings = {.diagnosis = {"of" + flags_of(job)}};
      (diagnose == Diagnose::yes ? diagnosed : searched).push_back(job);
      return result;
    };
    sort_failures(results, {.shrinks = shrinks, .command_for = flags_of}, try_job);
    return results;
  }

  Smallest smallest_of(const Job& job) { return validate({job}).front().impl->smallest.value(); }
};

// A function whose output is wrong in just these cases.
inline Function wrong_when(const std::function<bool(const Case&)>& is_wrong) {
  return {[is_wrong](const Job& job) { return wrong_out_if(is_wrong(job.c)); }};
}

}  // namespace ringbench::made_up
