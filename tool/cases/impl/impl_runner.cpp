#include "tool/cases/impl/impl_runner.hpp"

#include <ranges>

#include "tool/cases/impl/impl_placement.hpp"
#include "tool/impl/mishaps.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

int largest_world(const std::vector<ScheduledJob>& schedule, bool (*counts)(const ScheduledJob&)) {
  int most = 1;
  for (const ScheduledJob& s : schedule) {
    if (counts(s)) most = std::max(most, s.job.c.world_size());
  }
  return most;
}

bool runs_a_function(const ScheduledJob& s) { return s.job.c.has_impl() && !s.skip; }

}  // namespace

ImplRunner::ImplRunner(const std::vector<ScheduledJob>& schedule, const Platform& platform,
                       const CaseSettings& settings, const RunListener& listener,
                       std::function<void()> tick)
    : platform_(platform),
      settings_(settings),
      listener_(listener),
      most_ranks_(largest_world(schedule, [](const ScheduledJob&) { return true; })),
      ranks_(platform, settings.impl, largest_world(schedule, runs_a_function),
             {.tick = std::move(tick), .found_library = listener.found_library}) {
  // The function that runs first is loaded last, so that its ranks can stay.
  std::map<std::string, size_t> first_jobs;
  const std::vector<size_t> order = running_order(schedule);
  for (const size_t index : order) first_jobs.try_emplace(schedule[index].job.c.impl, index);
  for (const size_t index : std::views::reverse(order)) {
    const ScheduledJob& s = schedule[index];
    if (runs_a_function(s) && first_jobs.at(s.job.c.impl) == index) describe(s);
  }
}

void ImplRunner::describe(const ScheduledJob& s) {
  const Case& c = s.job.c;
  try {
    functions_[c.impl] = ranks_.load(c, s.placement);
  } catch (const Mishap& mishap) {
    if (mishap.is_refusal) refuse("{} {}", quote(c.impl), mishap.reason);
    std::string place;
    if (mishap.outcome == Outcome::hung && !mishap.symptom.empty()) place = ", " + mishap.symptom;
    fail("cannot start the ranks and import {}: {}{}", quote(c.impl), mishap.reason, place);
  }
}

void ImplRunner::run(Result& result) {
  run_impl_case(result, functions_.at(result.job.c.impl), settings_, Diagnose::yes, ranks_);
}

void ImplRunner::sort_and_shrink(std::span<Result> results) {
  ranks_.set_quiet(true);
  sort_failures(results, settings_.impl, std::bind_front(&ImplRunner::try_job, this));
  for (Result& result : results) {
    if (result.impl->smallest && result.impl->smallest->c == result.job.c) confirm_unshrunk(result);
  }
  ranks_.set_quiet(false);
}

// No smaller case has failed on new ranks, and this one may not either.
void ImplRunner::confirm_unshrunk(Result& failure) {
  ranks_.stop();
  if (try_job(failure.job, Diagnose::no).impl->outcome != Outcome::right) return;
  failure.impl->smallest.reset();
  failure.findings->diagnosis.emplace_back(
      "This case is right when it runs alone on new ranks. So either the function has a race, or "
      "an earlier case has left something behind, such as a cached mask or a message that nobody "
      "received.");
}

Result ImplRunner::try_job(const Job& job, Diagnose diagnose) {
  listener_.shrinking(job);
  ScheduledJob s{.job = job};
  place_function(s, platform_, most_ranks_);
  if (!s.skip && job.c.world_size() > ranks_.count()) s.skip = "the run has too few processes";
  if (s.skip) return skipped_result(s);
  // The diagnosed case is the one that is printed, and its command will start new ranks.
  if (diagnose == Diagnose::yes) ranks_.stop();
  Result result{.job = job, .placement = s.placement};
  const CaseSettings untimed{.reference_threads = settings_.reference_threads};
  run_impl_case(result, functions_.at(job.c.impl), untimed, diagnose, ranks_);
  return result;
}

}  // namespace ringbench
