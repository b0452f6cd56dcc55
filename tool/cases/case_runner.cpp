#include "tool/cases/case_runner.hpp"

#include <numeric>

#include "tool/base/clock.hpp"
#include "tool/cases/allocating.hpp"
#include "tool/cases/breakdown.hpp"
#include "tool/cases/sampler.hpp"
#include "tool/device/cpu_device.hpp"
#include "tool/formats/tensors/safetensors.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/plan/cost.hpp"
#include "tool/verify/saved_tensors.hpp"
#include "tool/verify/verdict.hpp"

namespace ringbench {
namespace {

class CaseRunner {
 public:
  CaseRunner(Result& result, RecentAnswers& answers, Workers& workers, int threads)
      : result_(result),
        job_(result.job),
        answers_(answers),
        workers_(workers),
        parallel_(threads, [&workers] { workers.look_in(); }),
        plan_(plan_of(job_.c)),
        sample_(sample_of(job_, plan_)) {
    // On a shared device, one rank's last case could otherwise be in the way of another's next.
    if (result.placement.oversubscribed) workers.ask(request::Unload{});
    result.peak_bytes_per_rank =
        std::ranges::max(ask_allocating<int64_t>(workers, request::Load{job_}));
  }

  void check(Pattern pattern, const std::string& save_path) {
    ask_allocating<std::monostate>(workers_, request::Fill{pattern});
    std::vector<std::vector<Observed>> by_rank;
    double slowest_ms = 0;
    for (Observation& seen : workers_.ask_for<Observation>(request::Check{!save_path.empty()})) {
      slowest_ms = std::max(slowest_ms, seen.elapsed.milliseconds);
      by_rank.push_back(std::move(seen.outputs));
    }
    // A long checked run serves as a sample too, if an earlier one has warmed everything up.
    const bool as_timed = pattern == timed_pattern(job_) && checks_timed_inputs(job_.c, sample_);
    if (as_timed && !result_.checks.empty() && slowest_ms > 1000) checked_run_ms_ = slowest_ms;

    const Inputs inputs = inputs_of(job_, plan_, sample_, pattern);
    const Expected& expected = answers_.to(job_, pattern, sample_, inputs, parallel_);
    const Comparison comparison{job_, pattern, sample_, expected,
                                plan_.replicated ? plan_.ranks : 1};
    for (size_t output = 0; output < by_rank.front().size(); ++output) {
      std::vector<const Observed*> reports(by_rank.size());
      for (size_t rank = 0; rank < by_rank.size(); ++rank) reports[rank] = &by_rank[rank][output];
      result_.checks.push_back(compare(comparison, reports));
    }
    if (save_path.empty()) return;
    TensorFile file = file_of_inputs(job_.c, inputs);
    add_outputs(file, job_.c, plan_, by_rank);
    write_safetensors(save_path, file);
  }

  Timing time(const TimingOptions& timing_options) {
    ask_allocating<std::monostate>(workers_, request::Fill{});
    const std::optional<double> limit = measure_limit();
    Sampler sampler(timing_options);
    if (checked_run_ms_) sampler.add(*checked_run_ms_);
    int64_t throttled = 0;
    const Stopwatch clock;
    while (const int64_t count =
               sampler.next_batch(clock.seconds() + checked_run_ms_.value_or(0) / 1e3)) {
      const auto by_rank = workers_.ask_for<std::vector<Elapsed>>(request::Time{count});
      for (int64_t i = 0; i < count; ++i) {
        Elapsed slowest;
        for (const auto& times : by_rank) {
          slowest = {std::max(slowest.milliseconds, times[i].milliseconds),
                     slowest.throttled || times[i].throttled};
        }
        sampler.add(slowest.milliseconds);
        throttled += slowest.throttled ? 1 : 0;
      }
    }
    Timing timing = sampler.timing();
    timing.throttled_samples = throttled;
    add_rates(timing, job_.c, plan_);
    if (limit) {
      const double rate = decodes(job_.c) ? timing.kv_gb_per_s * 1e9 : timing.tflops * 1e12;
      // A rate above the limit shows that something else was running while that was measured.
      timing.share_of_limit = rate / (rate > *limit ? std::max(*limit, *measure_limit()) : *limit);
    }
    if (timing_options.breakdown) timing.breakdown = measure_breakdown(workers_, timing);
    if (timing_options.trace) timing.timeline = record_timeline(workers_);
    return timing;
  }

 private:
  std::optional<double> measure_limit() {
    const Placement& place = result_.placement;
    if (place.device != DeviceKind::cpu || place.oversubscribed) return {};
    if (!decodes(job_.c)) {
      const auto rates = workers_.ask_for<double>(request::MeasureLimit{job_.c.dtype});
      return std::accumulate(rates.begin(), rates.end(), 0.0);
    }
    // Measuring bandwidth takes half a gigabyte, which would dwarf a smaller case.
    constexpr int64_t kSmallestStream = 256 << 20;
    if (place.hosts > 1 || result_.peak_bytes_per_rank * job_.c.ranks < kSmallestStream) return {};
    // In one process: ranks' best rates come at different moments, so their sum is too high.
    return cpu::measure_read_bandwidth(
        {&instruction_set_named(place.kernel), job_.c.ranks * place.threads}, 0.4);
  }

  Result& result_;
  const Job& job_;
  RecentAnswers& answers_;
  Workers& workers_;
  ParallelFor parallel_;
  Plan plan_;
  Sample sample_;
  std::optional<double> checked_run_ms_;
};

}  // namespace

void examine(Result& result, const Examination& examination, Workers& workers, int threads) {
  CaseRunner examiner(result, *examination.answers, workers, threads);
  try {
    for (const Pattern pattern : result.job.checking.patterns)
      examiner.check(pattern, examination.save_path);
  } catch (const OutOfMemory&) {
    // A case that has already failed under one pattern must not end up as skipped.
    if (std::ranges::all_of(result.checks, &Check::passed)) throw;
  }
  const auto failed = std::ranges::find(result.checks, false, &Check::passed);
  if (failed != result.checks.end()) {
    result.status = Status::fail;
    result.reason = describe_failure(*failed);
    return;
  }
  if (examination.timing_options) result.timing = examiner.time(*examination.timing_options);
  result.status = Status::pass;
}

void add_rates(Timing& timing, const Case& c, const Plan& plan) {
  timing.tflops = flops_of(c) / timing.median_ms / 1e9;
  timing.kv_gb_per_s = visible_kv_bytes(c) / timing.median_ms / 1e6;
  timing.ceiling = efficiency_ceiling(plan);
}

void save_inputs(const Job& job, const std::string& path, double free_memory_bytes) {
  if (const auto reason = why_unsupported(job.c)) refuse("{}", *reason);
  if (input_bytes(job.c) > free_memory_bytes) {
    refuse("the inputs need {} of memory, and {} is free", bytes_text(input_bytes(job.c)),
           bytes_text(free_memory_bytes));
  }
  const Plan plan = plan_of(job.c);
  const Inputs inputs = inputs_of(job, plan, sample_of(job, plan), job.checking.patterns.front());
  write_safetensors(path, file_of_inputs(job.c, inputs));
}

}  // namespace ringbench
