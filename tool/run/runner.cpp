#include "tool/run/runner.hpp"

#include <utility>

#include "tool/plan/algorithms.hpp"
#include "tool/run/interrupt.hpp"

namespace ringbench {
namespace {

// Whether the error says only that this case cannot run here. A baseline is just there for scale.
bool spares_the_run(const Error& error, const Case& c) {
  const std::string_view message = error.what();
  const bool lacks_memory = message.find("out of memory") != std::string_view::npos ||
                            message.find("out of GPU memory") != std::string_view::npos;
  return error.code() == ExitCode::bad_input || (is_baseline(c) && lacks_memory);
}

// Hands the results so far to the listener. That takes longer the more there are, so once it is
// slow it waits its turn: telling after every job would make a run's time grow with the square of
// its jobs.
class Results {
 public:
  explicit Results(const Listener& listener) : listener_(listener) {}

  void add(size_t index, Result result) {
    results_[index] = std::move(result);
    untold_ = true;
  }

  void tell_if_due() {
    constexpr double kSlowSeconds = 0.02;
    if (cost_seconds_ < kSlowSeconds || since_told_.seconds() > 10 * cost_seconds_) tell();
  }

  void tell() {
    if (!std::exchange(untold_, false)) return;
    const Stopwatch clock;
    std::vector<Result> so_far;
    so_far.reserve(results_.size());
    for (const auto& [index, result] : results_) so_far.push_back(result);
    listener_.finished(std::move(so_far));
    cost_seconds_ = clock.seconds();
    since_told_ = {};
  }

 private:
  const Listener& listener_;
  std::map<size_t, Result> results_;
  bool untold_ = true;
  double cost_seconds_ = 0;
  Stopwatch since_told_;
};

void run_jobs(const std::vector<Scheduled>& schedule, const Site& site,
              const Examination& examination, const Listener& listener, Results& results) {
  std::multimap<int, size_t> by_ranks;
  for (size_t i = 0; i < schedule.size(); ++i) {
    const Scheduled& s = schedule[i];
    if (s.skip) results.add(i, unrun(s));
    if (!s.skip) by_ranks.emplace(s.job.c.ranks, i);
  }
  const auto tick = [&] {
    listener.tick();
    results.tell_if_due();
  };
  std::unique_ptr<Workers> workers;
  int running = 0;
  for (const auto& [ranks, index] : by_ranks) {
    results.tell_if_due();
    throw_if_interrupted();
    const Scheduled& s = schedule[index];
    listener.started(s);
    Result result{s.job, s.placement, Status::error};
    try {
      if (!workers || ranks != running) {
        workers.reset();
        workers = site.start(running = ranks, s.placement, tick);
      }
      examine(result, examination, *workers, site.host().cores);
    } catch (const Error& error) {
      if (error.code() == ExitCode::interrupted) throw;
      workers.reset();
      result.reason = error.what();
      if (!spares_the_run(error, s.job.c)) {
        results.add(index, std::move(result));
        throw;
      }
      result.status = Status::skipped;
    }
    results.add(index, std::move(result));
  }
  results.tell();
}

}  // namespace

void run_schedule(const std::vector<Scheduled>& schedule, const Site& site,
                  const Examination& examination, const Listener& listener) {
  Results results(listener);
  try {
    run_jobs(schedule, site, examination, listener, results);
  } catch (...) {
    results.tell();
    throw;
  }
}

}  // namespace ringbench
