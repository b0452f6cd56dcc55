#include "tool/cases/case_runner.hpp"

#include <numeric>

#include "tool/base/clock.hpp"
#include "tool/cases/breakdown.hpp"
#include "tool/cases/sampler.hpp"
#include "tool/device/cpu_device.hpp"
#include "tool/formats/tensors/safetensors.hpp"
#include "tool/impl/problems.hpp"
#include "tool/launch/interrupt.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/plan/cost.hpp"
#include "tool/problem/fail.hpp"
#include "tool/verify/blindness.hpp"
#include "tool/verify/saved_tensors.hpp"
#include "tool/verify/verdict.hpp"

namespace ringbench {
namespace {

class CaseRunner {
 public:
  CaseRunner(Result& result, const CaseSettings& settings, Workers& workers)
      : result_(result),
        job_(result.job),
        expected_cache_(*settings.expected_cache),
        workers_(workers),
        parallel_(settings.reference_threads, [&workers] { workers.check_on_workers(); }),
        plan_(plan_of(job_.c)),
        sample_(sample_of(job_, plan_)) {
    if (plan_.ranks > 1) splits_.push_back(split_of(job_.c, plan_));
    confirm_inputs();
    // On a shared device, one rank's last case could otherwise be in the way of another's next.
    if (result.placement.oversubscribed) workers.ask(request::Unload{});
    result.peak_bytes_per_rank = std::ranges::max(workers.ask_for<int64_t>(request::Load{job_}));
  }

  void check(Pattern pattern, const std::string& save_path) {
    workers_.ask(request::Fill{pattern});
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
    const Expectation& expected =
        expected_cache_.get(job_, pattern, sample_, inputs, splits_, parallel_);
    confirm_inputs();
    const Comparison comparison{.job = job_,
                                .pattern = pattern,
                                .sample = sample_,
                                .expected = expected,
                                .splits = splits_,
                                .copies = plan_.replicated ? plan_.ranks : 1};
    for (Check& check : compare(comparison, by_rank)) add_check(std::move(check), expected.rows);
    if (save_path.empty()) return;
    TensorFile file = file_of_inputs(job_.c, inputs, parallel_);
    add_outputs(file, job_.c, plan_, by_rank);
    confirm_inputs();
    write_safetensors(save_path, file, throw_if_interrupted);
  }

  // It is set if some tensor could not be judged under some pattern.
  const std::optional<std::string>& why_unjudged() const { return why_unjudged_; }

  Timing time(const TimingOptions& timing_options) {
    workers_.ask(request::Fill{});
    const Peaks peaks = measure_peaks();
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
        if (slowest.throttled) ++throttled;
      }
    }
    Timing timing = sampler.timing();
    timing.throttled_samples = throttled;
    add_rates(timing, job_.c, plan_);
    add_share_of_peak(timing, peaks);
    if (timing_options.breakdown) timing.breakdown = measure_breakdown(workers_, timing);
    if (timing_options.trace) timing.timeline = record_timeline(workers_);
    confirm_inputs();
    return timing;
  }

 private:
  void add_check(Check check, const Expected& expected) {
    std::optional<Blindness> blindness;
    if (job_.checking.verdict == Verdict::strict && !is_cache(check.tensor))
      blindness = blindness_of(check.tensor, job_.c.dtype, expected.at(check.tensor));
    if (blindness && !why_unjudged_) {
      why_unjudged_ = blindness->reason;
      if (!blindness->from_large_scores && job_.checking.inputs.empty())
        *why_unjudged_ += " (see --input-std and --dout-scale)";
    }
    // The backward pass computes each score again, and does not normalise the weights anew. If
    // rounding moves a score by whole units, a right gradient can then be off by any factor.
    if (blindness && blindness->from_large_scores && is_gradient(check.tensor)) return;
    result_.checks.push_back(std::move(check));
  }

  // The machine's limits that the case is set against. One that was not measured is 0.
  struct Peaks {
    double flops = 0;  // a second
    double bytes = 0;

    // Of the limit that is nearer, which is the case's roofline.
    double share(const Timing& timing) const {
      return std::max(flops > 0 ? timing.tflops * 1e12 / flops : 0,
                      bytes > 0 ? timing.kv_gb_per_s * 1e9 / bytes : 0);
    }
  };

  // A rate above the peak shows that something else was running while the peak was measured.
  void add_share_of_peak(Timing& timing, Peaks peaks) {
    constexpr int kMostRepeats = 3;
    if (peaks.flops == 0 && peaks.bytes == 0) return;
    for (int repeat = 0; repeat < kMostRepeats && peaks.share(timing) > 1; ++repeat) {
      const Peaks again = measure_peaks();
      peaks = {std::max(peaks.flops, again.flops), std::max(peaks.bytes, again.bytes)};
    }
    timing.share_of_limit = peaks.share(timing);
  }

  void confirm_inputs() { confirm_inputs_of(job_, workers_); }

  Peaks measure_peaks() {
    const Placement& place = result_.placement;
    if (place.device != DeviceKind::cpu || place.oversubscribed) return {};
    Peaks peaks;
    // Many heads share each latent key, so arithmetic usually bounds that decode.
    if (!decodes(job_.c) || job_.c.latent) {
      const auto rates = workers_.ask_for<double>(request::MeasurePeak{job_.c.dtype});
      peaks.flops = std::accumulate(rates.begin(), rates.end(), 0.0);
    }
    if (decodes(job_.c)) peaks.bytes = measure_bandwidth();
    return peaks;
  }

  double measure_bandwidth() const {
    const Placement& place = result_.placement;
    // Measuring bandwidth takes half a gigabyte, which would dwarf a smaller case.
    constexpr int64_t kSmallestStream = 256 << 20;
    if (place.hosts > 1 || result_.peak_bytes_per_rank * job_.c.ranks < kSmallestStream) return 0;
    // One process measures it, because the ranks' best rates come at different moments and their
    // sum would be too high.
    return cpu::measure_read_bandwidth(
        {&instruction_set_named(place.kernel), job_.c.ranks * place.threads}, 0.4);
  }

  Result& result_;
  const Job& job_;
  ExpectedCache& expected_cache_;
  Workers& workers_;
  ParallelFor parallel_;
  Plan plan_;
  Sample sample_;
  Splits splits_;
  std::optional<double> checked_run_ms_;
  std::optional<std::string> why_unjudged_;
};

}  // namespace

void run_case(Result& result, const CaseSettings& settings, Workers& workers) {
  CaseRunner runner(result, settings, workers);
  try {
    for (const Pattern pattern : result.job.checking.patterns)
      runner.check(pattern, settings.save_path);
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
  if (runner.why_unjudged()) {
    result.status = Status::skipped;
    result.reason = *runner.why_unjudged();
    result.checks.clear();
    return;
  }
  if (settings.timing_options) result.timing = runner.time(*settings.timing_options);
  result.status = Status::pass;
}

void confirm_inputs_of(const Job& job, Workers& workers) {
  if (job.checking.inputs.empty()) return;
  workers.ask(request::ConfirmInputs{.job = job, .record = record_inputs(job)});
}

void add_rates(Timing& timing, const Case& c, const Plan& plan) {
  timing.tflops = flops_of(c) / timing.median_ms / 1e9;
  timing.kv_gb_per_s = visible_kv_bytes(c) / timing.median_ms / 1e6;
  timing.ceiling = efficiency_ceiling(plan);
}

double input_bytes(const Case& c) {
  int64_t query_dims = c.head_dim;
  if (c.backward) query_dims += c.value_dim;  // The queries' rows also have a dout.
  const auto per_batch_row =
      static_cast<double>(c.query_len * c.heads * query_dims * size_of(c.dtype) +
                          c.seq_len * c.kv_heads * c.kv_row_bytes());
  return per_batch_row * static_cast<double>(c.batch);
}

void save_inputs(const Job& given, const std::string& path, const Host& host) {
  const Job job = given.c.has_impl() ? problem_of(given) : given;
  if (const auto reason = why_unsupported(job.c)) refuse("{}", *reason);
  if (input_bytes(job.c) > host.free_memory_bytes) {
    refuse("the inputs need {} of memory, and {} is free", bytes_text(input_bytes(job.c)),
           bytes_text(host.free_memory_bytes));
  }
  const Plan plan = plan_of(job.c);
  const Sample sample = sample_for_saving(job, plan);
  const Inputs inputs = inputs_of(job, plan, sample, job.checking.patterns.front());
  ParallelFor parallel(host.cores, throw_if_interrupted);
  const TensorFile file = file_of_inputs(job.c, inputs, parallel);
  if (!job.checking.inputs.empty()) record_inputs(job);  // It refuses a file that has changed.
  write_safetensors(path, file, throw_if_interrupted);
}

}  // namespace ringbench
