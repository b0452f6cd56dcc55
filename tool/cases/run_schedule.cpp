#include "tool/cases/run_schedule.hpp"

#include <utility>

#include "tool/base/clock.hpp"
#include "tool/cases/rehearsal/rehearse.hpp"
#include "tool/launch/interrupt.hpp"
#include "tool/plan/algorithms.hpp"

namespace ringbench {
namespace {

// A case is skipped if it does not fit in a GPU, whose free memory can only be estimated
// beforehand. So is a baseline that does not fit on the host, since it is just there for scale.
void run_or_skip(Result& result, const Examination& examination, Workers& workers, int threads) {
  try {
    if (result.placement.rehearsed) {
      rehearse(result, examination, workers, threads);
    } else {
      examine(result, examination, workers, threads);
    }
  } catch (const OutOfMemory& error) {
    if (error.kind() != OutOfMemory::Kind::gpu && !is_baseline(result.job.c)) throw;
    result.status = Status::skipped;
    result.reason = error.what();
  }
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
    const int wanted = s.placement.rehearsed ? 1 : ranks;
    try {
      if (!workers || wanted != running) {
        workers.reset();
        workers = site.start(running = wanted, s.placement, tick);
      }
      run_or_skip(result, examination, *workers, site.host().cores);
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
