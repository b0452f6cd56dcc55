#include "tool/compare/matching.hpp"

#include "tool/base/statistics.hpp"
#include "tool/base/text.hpp"
#include "tool/compare/noise.hpp"
#include "tool/formats/results/case_key.hpp"
#include "tool/plan/foreign_case.hpp"
#include "tool/problem/names.hpp"
#include "tool/problem/readings.hpp"

namespace ringbench {
namespace {

using Runs = std::vector<SavedResult>;

// A rehearsal leaves out the transfers, so it never matches a real run.
std::string key_of(const Result& result) {
  Case c = result.job.c;
  c.seed = 0;
  const Checking& checking = result.job.checking;
  return text("{} {} {} {} {}", case_key(c), checking.fault, checking.input_std, checking.inputs,
              result.placement.rehearsed);
}

// The old and the new runs of each case, in the order in which the cases first appear.
std::vector<std::array<Runs, 2>> runs_by_case(const std::array<Runs, 2>& sides) {
  std::vector<std::array<Runs, 2>> cases;
  std::map<std::string, size_t> places;
  for (size_t side = 0; side < sides.size(); ++side) {
    for (const SavedResult& saved : sides[side]) {
      // A dry run's cases, for one, were never tried.
      if (!saved.source->report.complete && saved.result->status == Status::skipped) continue;
      const auto [place, added] = places.try_emplace(key_of(*saved.result), cases.size());
      if (added) cases.emplace_back();
      cases[place->second][side].push_back(saved);
    }
  }
  return cases;
}

std::optional<double> time_of(const SavedResult& saved) {
  if (!saved.result->timing) return {};
  return median(saved.result->timing->samples_ms);
}

// Those that went wrong, the timed from the fastest (a disturbance only adds time), the untimed,
// and the skipped.
void put_in_order(Runs& runs) {
  std::ranges::stable_sort(runs, {}, [](const SavedResult& saved) {
    const Result& r = *saved.result;
    const int kind = r.status == Status::skipped ? 3 : !went_as_it_should(r) ? 0 : r.timing ? 1 : 2;
    return std::pair(kind, time_of(saved).value_or(0));
  });
}

double repeat_ratio(const Runs& runs) {
  return runs.size() > 1 && time_of(runs[1]) ? *time_of(runs[1]) / *time_of(runs[0]) : 1;
}

Change change_of(const Runs& before, const Runs& after) {
  const auto side = [](const Runs& runs) {
    return Change::Side{runs.front(), std::ssize(runs), time_of(runs.front())};
  };
  const bool passed = went_as_it_should(*before.front().result);
  const bool passes = went_as_it_should(*after.front().result);
  using enum ChangeKind;
  return {.before = side(before),
          .after = side(after),
          .kind = passed ? (passes ? still_passing : stopped_passing)
                         : (passes ? started_passing : not_passing),
          .regression = passed && !passes};
}

// What may affect a case's speed, by name.
std::map<std::string, std::string> circumstances(const SavedResult& saved) {
  const Context& context = saved.context();
  const Placement& place = saved.result->placement;
  std::map<std::string, std::string> all = {{"the machines differ", machine_name(context)},
                                            {"the kernels differ", kernel_name(place)}};
  if (saved.c().ranks > 1 && !place.rehearsed) {
    all["the transports differ"] =
        text("{} on {}{}", name_of(place.transport), counted(place.hosts, "host"),
             place.oversubscribed ? ", sharing devices" : "");
  }
  for (const auto& [name, value] : context.environment) all.try_emplace(name + " differs", value);
  for (const auto& [name, version] : context.libraries) {
    if (place.device == DeviceKind::cuda || name == "compiler")
      all.try_emplace(name + " differs", version);
  }
  return all;
}

std::vector<std::string> unlike_circumstances(const std::vector<Change>& changes) {
  std::map<std::string, std::string> lines;
  for (const Change& change : changes) {
    if (change.before.saved.result->status == Status::skipped) continue;
    auto before = circumstances(change.before.saved);
    auto after = circumstances(change.after.saved);
    for (const auto& [name, value] : before) after.try_emplace(name, "unset");
    for (const auto& [name, value] : after) {
      const std::string& old = before.try_emplace(name, "unset").first->second;
      if (old != value)
        lines.try_emplace(name, text("{}: {} before, and {} now", name, quote(old), quote(value)));
    }
  }
  std::vector<std::string> warnings;
  warnings.reserve(lines.size());
  for (const auto& [name, line] : lines) warnings.push_back(line);
  return warnings;
}

TimingPair timings_of(const Runs& before, const Runs& after) {
  const auto place = [](const SavedResult& e) {
    return std::pair(machine_name(e.context()), kernel_name(e.result->placement));
  };
  const auto timed = [](const Runs& runs) {
    return std::ranges::count_if(runs,
                                 [](const SavedResult& e) { return e.result->timing.has_value(); });
  };
  const Result& now = *after.front().result;
  const bool unwatched = now.placement.device == DeviceKind::cpu &&
                         (is_decode(now.job.c) || now.placement.oversubscribed);
  return {&*before.front().result->timing,
          &*after.front().result->timing,
          place(before.front()) == place(after.front()),
          unwatched,
          std::min(timed(before), timed(after)),
          std::max(repeat_ratio(before), repeat_ratio(after))};
}

void settle(Change& change, const Difference& difference, double threshold) {
  change.ratio = difference.ratio;
  change.margin = difference.margin;
  change.kind = !difference.real()     ? ChangeKind::too_close_to_call
                : difference.ratio > 1 ? ChangeKind::slower
                                       : ChangeKind::faster;
  change.regression = difference.real() && difference.ratio > 1 + threshold;
}

}  // namespace

Changes changes_between(const std::vector<ResultFile>& before, const std::vector<ResultFile>& after,
                        double threshold) {
  Changes changes{.threshold = threshold};
  std::vector<TimingPair> pairs;
  std::vector<size_t> timed;
  for (auto& [olds, news] : runs_by_case({saved_results(before), saved_results(after)})) {
    put_in_order(olds);
    put_in_order(news);
    if (olds.empty()) changes.only_new.push_back(news.front());
    if (news.empty()) changes.only_old.push_back(olds.front());
    if (olds.empty() || news.empty()) continue;
    const Change& change = changes.matched.emplace_back(change_of(olds, news));
    if (change.kind == ChangeKind::still_passing && change.before.median_ms &&
        change.after.median_ms) {
      pairs.push_back(timings_of(olds, news));
      timed.push_back(changes.matched.size() - 1);
    }
  }
  const std::vector<Difference> found = differences(pairs);
  for (size_t i = 0; i < timed.size(); ++i) settle(changes.matched[timed[i]], found[i], threshold);

  changes.warnings = unlike_circumstances(changes.matched);
  for (const auto* side : {&before, &after}) {
    for (const ResultFile& source : *side) {
      if (source.report.complete) continue;
      changes.complete = false;
      changes.warnings.push_back(text("{} is partial: its run did not finish", quote(source.name)));
    }
  }
  return changes;
}

}  // namespace ringbench
