#include "tool/impl/shrink/shrink.hpp"

#include "tool/base/clock.hpp"
#include "tool/impl/shrink/resizing.hpp"
#include "tool/impl/shrink/smaller_cases.hpp"

namespace ringbench {
namespace {

// These are roughly the times that each takes, over that of a small case on ranks that are running.
constexpr int kWorkOfRestart = 10;
constexpr int kWorkOfHang = 30;

// After so many cases that did not fail a second time, the failure is left as it was.
constexpr size_t kMostConfirmations = 4;

using ShrinkStep = std::vector<Case> (*)(const Case&);

bool is_same_try(const Job& a, const Job& b) {
  return a.c == b.c && a.checking.patterns == b.checking.patterns &&
         a.checking.input_std == b.checking.input_std;
}

bool gains_no_trait(const Case& smaller, const Case& c) {
  return !why_invalid(smaller) && has_all(case_traits(c), case_traits(smaller));
}

class Shrinker {
 public:
  Shrinker(const Result& failure, const FailureSigns& sought, const ShrinkLimits& limits,
           const TryJob& try_job)
      : failure_(failure),
        signs_(failure_signs(failure)),
        sought_(sought),
        limits_(limits),
        try_job_(try_job),
        path_{failure.job},
        tries_{{failure.job, true}},
        world_size_(failure.job.c.world_size()) {}

  Shrunk run() {
    cut_inputs();
    // A file fixes the shapes, so a failure that needs its values stays as it is.
    if (!current().checking.inputs.empty()) return confirmed();

    // Fewer processes come late, since each new number of them costs a restart.
    take(least_sizes());
    cut_on_these_ranks();
    repeat(with_fewer_groups);
    cut_ranks();
    cut_on_these_ranks();
    while (cut_heads_below_ranks()) continue;
    return confirmed();
  }

 private:
  const Job& current() const { return path_.back(); }

  Job job_with(const Case& c) const {
    Job job = current();
    job.c = c;
    return job;
  }

  bool is_spent() const { return work_ >= limits_.work || clock_.seconds() > limits_.seconds; }

  bool is_alike(const Result& result) const {
    const FailureSigns signs = failure_signs(result);
    return sought_.overlaps(signs) && signs_.explains(signs);
  }

  // A job is run only the first time that this is asked, and not at all once the work is spent.
  bool fails_alike(const Job& job) {
    for (const auto& [tried, failed] : tries_) {
      if (is_same_try(tried, job)) return failed;
    }
    if (is_spent()) return false;
    const Result result = try_job_(job, Diagnose::no);
    const Outcome outcome = failure_signs(result).outcome;
    work_ += 1;
    if (outcome == Outcome::hung) work_ += kWorkOfHang;
    if (outcome == Outcome::crashed || job.c.world_size() != world_size_) work_ += kWorkOfRestart;
    world_size_ = job.c.world_size();
    tries_.emplace_back(job, is_alike(result));
    return tries_.back().second;
  }

  bool is_on_path(const Job& job) const {
    return std::ranges::any_of(path_, [&](const Job& past) { return is_same_try(past, job); });
  }

  // Goes on from this job, if it fails.
  bool take(const Job& job) {
    if (is_on_path(job) || !fails_alike(job)) return false;
    path_.push_back(job);
    return true;
  }

  bool take_first(const std::vector<Case>& cases) {
    return std::ranges::any_of(
        cases, [&](const Case& c) { return gains_no_trait(c, current().c) && take(job_with(c)); });
  }

  void repeat(ShrinkStep step) {
    while (take_first(step(current().c))) continue;
  }

  // Most bugs need no size, and then this one try saves several that would each crash or hang.
  Job least_sizes() const {
    Case c = current().c;
    for (const ShrinkStep step : {with_fewer_heads, with_smaller_dims, with_fewer_tokens}) {
      const std::vector<Case> cases = step(c);
      const auto first =
          std::ranges::find_if(cases, [&](const Case& one) { return gains_no_trait(one, c); });
      if (first != cases.end()) c = *first;
    }
    return job_with(c);
  }

  void cut_inputs() {
    const auto take_inputs = [&](const Checking& checking) {
      Job job = current();
      job.checking = checking;
      return take(job);
    };
    while (std::ranges::any_of(with_plainer_inputs(current().checking), take_inputs)) continue;
  }

  void cut_on_these_ranks() {
    size_t steps_before = 0;
    while (steps_before != path_.size()) {
      steps_before = path_.size();
      for (const ShrinkStep step : {without_a_feature, with_smaller_batches, with_fewer_heads,
                                    with_smaller_dims, with_fewer_tokens, with_smaller_masks}) {
        repeat(step);
      }
      cut_inputs();
    }
  }

  // Each number of ranks is started once at most.
  void cut_ranks() {
    std::set<int64_t> tried;
    const auto take_ranks = [&](int64_t ranks) {
      if (!tried.insert(ranks).second) return false;
      std::vector<Case> cases = on_ranks(current().c, static_cast<int>(ranks));
      std::erase_if(cases, [&](const Case& c) { return c.seq_len > failure_.job.c.seq_len; });
      return take_first(cases);
    };
    while (std::ranges::any_of(smaller_counts(current().c.ranks), take_ranks)) continue;
  }

  // A ring takes one head on any number of ranks, but Ulysses may fail there for that reason alone.
  // So such a case is taken only if it still needs each of its features.
  bool cut_heads_below_ranks() {
    CaseTraits allowed = case_traits(current().c);
    allowed.insert({CaseTrait::undivided_heads, CaseTrait::undivided_kv_heads});
    const auto fails = [&](const Case& c) {
      return !why_invalid(c) && has_all(allowed, case_traits(c)) && fails_alike(job_with(c));
    };
    return std::ranges::any_of(with_fewer_heads(current().c), [&](const Case& c) {
      return fails(c) && std::ranges::none_of(without_a_feature(c), fails) && !is_spent() &&
             take(job_with(c));
    });
  }

  // A flaky case may not fail a second time, and then the one before it is tried.
  Shrunk confirmed() {
    Shrunk shrunk{.smallest = failure_, .needs = case_traits(failure_.job.c), .work = work_};
    for (size_t tried = 0; tried < kMostConfirmations && path_.size() > 1; ++tried) {
      Result again = try_job_(current(), Diagnose::yes);
      if (is_alike(again)) {
        shrunk.smallest = std::move(again);
        for (const Job& job : path_) {
          const CaseTraits traits = case_traits(job.c);
          std::erase_if(shrunk.needs, [&](CaseTrait trait) { return !traits.contains(trait); });
        }
        break;
      }
      path_.pop_back();
    }
    return shrunk;
  }

  const Result& failure_;
  const FailureSigns signs_;
  const FailureSigns& sought_;
  const ShrinkLimits& limits_;
  const TryJob& try_job_;
  const Stopwatch clock_;

  std::vector<Job> path_;                    // Each failed, and is a step from the one before it.
  std::vector<std::pair<Job, bool>> tries_;  // Each job that was run, and whether it failed alike.
  int world_size_;                           // That of the last try.
  int work_ = 0;
};

}  // namespace

Shrunk shrink(const Result& failure, const FailureSigns& sought, const ShrinkLimits& limits,
              const TryJob& try_job) {
  return Shrinker(failure, sought, limits, try_job).run();
}

}  // namespace ringbench
