#include "tool/run/runner.hpp"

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

}  // namespace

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
      if (!workers || ranks != running) {
        workers.reset();
        workers = site.start(running = ranks, s.placement, listener.tick);
      }
      examine(result, examination, *workers, site.host().cores);
    } catch (const Error& error) {
      if (error.code() == ExitCode::interrupted) throw;
      workers.reset();
      result.reason = error.what();
      if (!spares_the_run(error, s.job.c)) {
        results[index] = std::move(result);
        report();
        throw;
      }
      result.status = Status::skipped;
    }
    results[index] = std::move(result);
    report();
  }
}

}  // namespace ringbench
