#include "tool/cases/run_schedule.hpp"

#include <utility>

#include "tool/base/clock.hpp"
#include "tool/cases/machine/placement.hpp"
#include "tool/cases/rehearsal/rehearse.hpp"
#include "tool/launch/interrupt.hpp"
#include "tool/plan/algorithms.hpp"

namespace ringbench {
namespace {

// A case is skipped if it does not fit in a GPU, whose free memory can only be estimated
// beforehand. So is a baseline that does not fit on the host, since it is just there for scale.
void run_or_skip(Result& result, const CaseSettings& settings, Workers& workers) {
  try {
    if (result.placement.rehearsed) {
      rehearse(result, settings, workers);
    } else {
      run_case(result, settings, workers);
    }
  } catch (const OutOfMemory& error) {
    if (error.kind() != OutOfMemory::Kind::gpu && !is_baseline(result.job.c)) throw;
    result.status = Status::skipped;
    result.reason = error.what();
  }
}

// Hands the results so far to the listener. That takes longer the more there are, so once it is
// slow it is done less often. Doing it after every job would make a run's time grow with the square
// of its jobs.
class ResultPublisher {
 public:
  explicit ResultPublisher(const RunListener& listener) : listener_(listener) {}

  void add(size_t index, Result result) {
    results_[index] = std::move(result);
    has_news_ = true;
  }

  void publish_if_due() {
    constexpr double kSlowSeconds = 0.02;
    if (cost_seconds_ < kSlowSeconds || since_published_.seconds() > 10 * cost_seconds_) publish();
  }

  void publish() {
    if (!std::exchange(has_news_, false)) return;
    const Stopwatch clock;
    std::vector<Result> so_far;
    so_far.reserve(results_.size());
    for (const auto& [index, result] : results_) so_far.push_back(result);
    listener_.finished(std::move(so_far));
    cost_seconds_ = clock.seconds();
    since_published_ = {};
  }

 private:
  const RunListener& listener_;
  std::map<size_t, Result> results_;
  bool has_news_ = true;
  double cost_seconds_ = 0;
  Stopwatch since_published_;
};

void run_jobs(const std::vector<ScheduledJob>& schedule, const Platform& platform,
              const CaseSettings& settings, const RunListener& listener, ResultPublisher& results) {
  std::multimap<int, size_t> by_ranks;
  for (size_t i = 0; i < schedule.size(); ++i) {
    const ScheduledJob& s = schedule[i];
    if (s.skip) {
      results.add(i, skipped_result(s));
    } else {
      by_ranks.emplace(s.job.c.ranks, i);
    }
  }
  const auto tick = [&] {
    listener.tick();
    results.publish_if_due();
  };
  std::unique_ptr<Workers> workers;
  int running = 0;
  for (const auto& [ranks, index] : by_ranks) {
    results.publish_if_due();
    throw_if_interrupted();
    const ScheduledJob& s = schedule[index];
    listener.started(s);
    Result result{.job = s.job, .placement = s.placement, .status = Status::error};
    const int wanted = s.placement.rehearsed ? 1 : ranks;
    try {
      if (!workers || wanted != running) {
        workers.reset();
        running = wanted;
        workers = start_workers(platform, wanted, s.placement, tick);
      }
      run_or_skip(result, settings, *workers);
    } catch (const Error& error) {
      if (error.code() == ExitCode::interrupted) throw;
      workers.reset();
      result.reason = error.what();
      if (error.code() != ExitCode::bad_input) {
        results.add(index, std::move(result));
        throw;
      }
      result.status = Status::skipped;
    }
    results.add(index, std::move(result));
  }
  results.publish();
}

}  // namespace

void run_schedule(const std::vector<ScheduledJob>& schedule, const Platform& platform,
                  const CaseSettings& settings, const RunListener& listener) {
  ResultPublisher results(listener);
  try {
    run_jobs(schedule, platform, settings, listener, results);
  } catch (...) {
    results.publish();
    throw;
  }
}

}  // namespace ringbench
