#include "tool/run/runner.hpp"

#include "tool/run/interrupt.hpp"

namespace ringbench {

void run_schedule(const std::vector<Scheduled>& schedule, const Site& site,
                  const Examination& examination, const Listener& listener) {
  std::map<size_t, Result> results;
  const auto report = [&] {
    std::vector<Result> so_far;
    so_far.reserve(results.size());
    for (const auto& [index, result] : results) so_far.push_back(result);
    listener.finished(std::move(so_far));
  };
  std::multimap<int, size_t> by_ranks;
  for (size_t i = 0; i < schedule.size(); ++i) {
    const Scheduled& s = schedule[i];
    if (s.skip) results[i] = unrun(s);
    if (!s.skip) by_ranks.emplace(s.job.c.ranks, i);
  }
  report();

  std::unique_ptr<Workers> workers;
  int running = 0;
  for (const auto& [ranks, index] : by_ranks) {
    throw_if_interrupted();
    const Scheduled& s = schedule[index];
    listener.started(s);
    Result result{s.job, s.placement, Status::error};
    try {
      if (ranks != running) {
        workers.reset();
        workers = site.start(running = ranks, s.placement, listener.tick);
      }
      examine(result, examination, *workers, site.host().cores);
    } catch (const Error& error) {
      if (error.code() == ExitCode::interrupted) throw;
      workers.reset();
      result.reason = error.what();
      results[index] = std::move(result);
      report();
      throw;
    }
    results[index] = std::move(result);
    report();
  }
}

}  // namespace ringbench
