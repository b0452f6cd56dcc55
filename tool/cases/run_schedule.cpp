#include "tool/cases/run_schedule.hpp"

#include <utility>

#include "tool/base/clock.hpp"
#include "tool/cases/impl/impl_runner.hpp"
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

  // Takes the result of running a timed job again. A failure counts however fast it was.
  void add_repeat(size_t index, Result result) {
    const double earlier_ms = results_.at(index).timing->median_ms;
    if (result.impl && result.impl->failed()) result.impl->kind = next_kind();
    const bool has_failed = result.status == Status::fail || result.status == Status::error;
    if (has_failed || (result.timing && result.timing->median_ms < earlier_ms))
      add(index, std::move(result));
  }

  const Result& at(size_t index) const { return results_.at(index); }
  bool has_news() const { return has_news_; }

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
  // A number that no failure of any function has yet.
  int next_kind() const {
    int last = 0;
    for (const auto& entry : results_)
      last = std::max(last, entry.second.impl.value_or(ImplResult()).kind);
    return last + 1;
  }

  const RunListener& listener_;
  std::map<size_t, Result> results_;
  bool has_news_ = true;
  double cost_seconds_ = 0;
  Stopwatch since_published_;
};

class ScheduleRunner {
 public:
  ScheduleRunner(const std::vector<ScheduledJob>& schedule, const Platform& platform,
                 const CaseSettings& settings, const RunListener& listener,
                 ResultPublisher& results)
      : schedule_(schedule),
        platform_(platform),
        settings_(settings),
        listener_(listener),
        results_(results) {}

  void run_every_job() {
    for (size_t i = 0; i < schedule_.size(); ++i) {
      if (schedule_[i].skip) results_.add(i, skipped_result(schedule_[i]));
    }
    const std::vector<size_t> order = running_order(schedule_);
    for (size_t place = 0; place < order.size(); ++place) {
      const size_t index = order[place];
      const std::string& impl = schedule_[index].job.c.impl;
      // A function that cannot be loaded ends the run before any case has a result.
      if (!impl.empty()) functions();
      Result result;
      try {
        run_job(schedule_[index], result);
      } catch (const Error& error) {
        if (result.status == Status::error && error.code() != ExitCode::interrupted)
          results_.add(index, std::move(result));
        throw;
      }
      results_.add(index, std::move(result));
      const bool is_last =
          place + 1 == order.size() || schedule_[order[place + 1]].job.c.impl != impl;
      if (!impl.empty() && is_last) shrink_failures_of(impl);
    }
    results_.publish();
  }

  // If a repeat breaks, the job keeps its first result.
  void repeat_doubtful_jobs() {
    for (const size_t index : listener_.doubtful()) {
      Result result;
      run_job(schedule_[index], result);
      results_.add_repeat(index, std::move(result));
    }
    results_.publish();
  }

 private:
  // `result` is filled in as the job goes, so that it says how far a broken job came.
  void run_job(const ScheduledJob& s, Result& result) {
    results_.publish_if_due();
    throw_if_interrupted();
    listener_.started(s);
    result = {.job = s.job, .placement = s.placement, .status = Status::error};
    try {
      if (s.job.c.has_impl()) return functions().run(result);
      run_or_skip(result, settings_, workers_for(s));
    } catch (const Error& error) {
      if (error.code() == ExitCode::interrupted) throw;
      workers_.reset();
      result.reason = error.what();
      // A file of inputs was found usable before the run, so a refusal now means that it changed.
      if (error.code() != ExitCode::bad_input || !s.job.checking.inputs.empty()) throw;
      if (s.job.c.has_impl()) throw;  // So has the function's file.
      result.status = Status::skipped;
    }
  }

  // What was found before an interruption is kept.
  void shrink_failures_of(const std::string& impl) {
    std::vector<size_t> indices;
    std::vector<Result> results;
    for (size_t i = 0; i < schedule_.size(); ++i) {
      if (schedule_[i].job.c.impl != impl) continue;
      indices.push_back(i);
      results.push_back(results_.at(i));
    }
    results_.publish();
    const auto keep = [&] {
      for (size_t i = 0; i < indices.size(); ++i) results_.add(indices[i], std::move(results[i]));
    };
    try {
      functions().sort_and_shrink(results);
    } catch (...) {
      keep();
      throw;
    }
    keep();
  }

  // Under a launcher there can be only one group of workers at a time.
  ImplRunner& functions() {
    workers_.reset();
    if (!functions_)
      functions_.emplace(schedule_, platform_, settings_, listener_, [this] { tick(); });
    return *functions_;
  }

  Workers& workers_for(const ScheduledJob& s) {
    functions_.reset();
    const int wanted = s.placement.rehearsed ? 1 : s.job.c.ranks;
    if (!workers_ || wanted != worker_count_) {
      workers_.reset();
      worker_count_ = wanted;
      workers_ = start_workers(platform_, wanted, s.placement, [this] { tick(); });
    }
    return *workers_;
  }

  void tick() {
    results_.publish_if_due();
    if (!results_.has_news()) listener_.tick();
  }

  const std::vector<ScheduledJob>& schedule_;
  const Platform& platform_;
  const CaseSettings& settings_;
  const RunListener& listener_;
  ResultPublisher& results_;
  std::unique_ptr<Workers> workers_;
  int worker_count_ = 0;
  std::optional<ImplRunner> functions_;
};

}  // namespace

void run_schedule(const std::vector<ScheduledJob>& schedule, const Platform& platform,
                  const CaseSettings& settings, const RunListener& listener) {
  ResultPublisher results(listener);
  try {
    ScheduleRunner runner(schedule, platform, settings, listener, results);
    runner.run_every_job();
    runner.repeat_doubtful_jobs();
  } catch (...) {
    results.publish();
    throw;
  }
}

}  // namespace ringbench
