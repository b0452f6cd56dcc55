#include "tool/cases/rehearsal/rehearse.hpp"

#include "tool/base/clock.hpp"
#include "tool/base/text.hpp"
#include "tool/cases/case_runner.hpp"
#include "tool/cases/rehearsal/rehearsal_plan.hpp"
#include "tool/cases/rehearsal/step_times.hpp"
#include "tool/cases/sampler.hpp"
#include "tool/launch/interrupt.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/plan/cost.hpp"

namespace ringbench {
namespace {

std::vector<double> most_bytes_by_step(const Case& c, const Plan& plan) {
  std::vector<double> bytes(plan.steps);
  for (int rank = 0; rank < plan.ranks; ++rank) {
    throw_if_interrupted();
    const RankCost cost = cost_of(c, plan, rank);
    for (int64_t step = plan.setup_steps; step < plan.steps; ++step) {
      const StepCost& own = cost.steps[step];
      bytes[step] = std::max({bytes[step], own.sent_bytes, own.received_bytes});
    }
  }
  return bytes;
}

// Asks for rounds, in each of which every rank has a turn, until the sampler has had enough.
class Rounds {
 public:
  Rounds(Result& result, const TimingOptions& timing_options, Workers& worker)
      : result_(result),
        c_(result.job.c),
        options_(timing_options),
        worker_(worker),
        plan_(plan_of(c_)),
        times_(plan_.ranks, plan_.steps),
        sampler_(timing_options) {}

  // Returns what was wrong with an output, if anything was.
  std::optional<std::string> run() {
    const Stopwatch clock;
    while (const int64_t runs = runs_in_next_turns(clock.seconds())) {
      const request::Rehearse request{.job = result_.job, .runs = runs, .scan_outputs = runs_ == 0};
      const std::vector<Turn> turns = worker_.ask_for<std::vector<Turn>>(request).front();
      for (int rank = 0; rank < plan_.ranks; ++rank) {
        if (turns[rank].bad_output.empty()) continue;
        return text("in rank {}'s turn, {} held values that cannot be right, such as NaN", rank,
                    turns[rank].bad_output);
      }
      add(turns, runs);
    }
    return {};
  }

  Timing timing() const {
    Timing timing = sampler_.timing();
    timing.throttled_samples = throttled_;
    add_rates(timing, c_, plan_);
    timing.rehearsal = times_.conclude(most_bytes_by_step(c_, plan_));
    return timing;
  }

 private:
  // The slowest rank sets the time, so with fewer than three rounds any disturbed turn would.
  bool needs_another_round(double seconds) const {
    constexpr int kFewestRounds = 3;
    return c_.ranks > 1 && options_.samples == 0 && runs_ < kFewestRounds &&
           seconds < kFewestRounds * options_.max_seconds;
  }

  // Making a rank's buffers and inputs can take far longer than its steps, so once the steps are
  // known to be quick, a turn has enough runs for a median.
  int64_t runs_in_next_turns(double seconds) const {
    constexpr double kRunsForAMedian = 6;
    constexpr double kLongestRoundMs = 500;
    int64_t runs = sampler_.next_batch(seconds);
    if (runs == 0) return needs_another_round(seconds) ? 1 : 0;
    if (runs_ == 0) return runs;
    const double affordable = kLongestRoundMs / (sampler_.timing().median_ms * c_.ranks);
    runs = std::max(runs, static_cast<int64_t>(std::min(affordable, kRunsForAMedian)));
    const int64_t most = options_.samples > 0 ? options_.samples : Sampler::kMostSamples;
    return std::min(runs, most - runs_);
  }

  void add(const std::vector<Turn>& turns, int64_t runs) {
    for (int rank = 0; rank < plan_.ranks; ++rank) {
      for (const std::vector<double>& step_ms : turns[rank].step_ms) times_.add(rank, step_ms);
    }
    runs_ += runs;
    throttled_ += std::ranges::max(turns, {}, &Turn::throttled_runs).throttled_runs;
    result_.peak_bytes_per_rank = std::ranges::max(turns, {}, &Turn::bytes).bytes;
    sampler_ = Sampler(options_);  // New runs change the earlier samples too.
    for (const double sample : times_.samples_ms()) sampler_.add(sample);
  }

  Result& result_;
  const Case& c_;
  const TimingOptions& options_;
  Workers& worker_;
  Plan plan_;
  StepTimes times_;
  Sampler sampler_;
  int64_t runs_ = 0;  // Every rank has had this many.
  int64_t throttled_ = 0;
};

// The multiply-add rate of one CPU rank, in FLOP/s. Decode is not bound by it.
std::optional<double> measure_peak(const Result& result, Workers& worker) {
  const Placement& place = result.placement;
  if (place.device != DeviceKind::cpu || place.oversubscribed || decodes(result.job.c)) return {};
  return worker.ask_for<double>(request::MeasurePeak{result.job.c.dtype}).front();
}

}  // namespace

void rehearse(Result& result, const CaseSettings& settings, Workers& worker) {
  const Case& c = result.job.c;
  const bool whole = c.ranks == 1;

  // A wrong kernel is not worth timing. Only on one rank does this judge the case itself.
  Result share{.job = {one_rank_share(c), result.job.checking}, .placement = result.placement};
  run_case(
      share,
      {.reference_threads = settings.reference_threads, .expected_cache = settings.expected_cache},
      worker);
  if (whole) result.checks = share.checks;
  if (share.status != Status::pass) {
    result.status = share.status;
    result.reason = share.reason;
    if (!whole && share.status == Status::fail) {
      result.reason = text("{} on one rank fail validation: {}",
                           counted(share.job.c.seq_len, "token"), share.reason);
    }
    return;
  }

  std::optional<double> peak = measure_peak(result, worker);
  Rounds rounds(result, *settings.timing_options, worker);
  if (const auto wrong = rounds.run()) {
    result.status = Status::fail;
    result.reason = *wrong;
    return;
  }
  Timing timing = rounds.timing();
  if (peak) {
    const double rate = timing.tflops * 1e12 / c.ranks;
    // A rate above the peak shows that something else was running while that was measured.
    if (rate > *peak) peak = std::max(peak, measure_peak(result, worker));
    timing.share_of_limit = rate / *peak;
  }
  result.timing = std::move(timing);
  result.status = whole ? Status::pass : Status::rehearsed;
}

}  // namespace ringbench
