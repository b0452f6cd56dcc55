#include "tool/report/sections/sections.hpp"

#include <algorithm>
#include <set>

#include "tool/base/text.hpp"

namespace ringbench {
namespace {

std::string subtitle_of(const ResultFiles& sources, size_t cases) {
  std::set<std::string> machines, days;
  for (const ResultFile& source : sources) {
    const Context& context = source.report.context;
    machines.insert(machine_name(context));
    if (!context.date.empty())
      days.insert(context.date.substr(0, context.date.find_first_of("T ")));
  }
  return dotted(
      {cases > 0 ? counted(static_cast<int64_t>(cases), "case") : "",
       sources.size() == 1 ? sources.front().name : counted(std::ssize(sources), "file"),
       machines.size() == 1 ? *machines.begin() : counted(std::ssize(machines), "machine"),
       days.size() > 1 ? *days.begin() + " to " + *days.rbegin() : join(days)});
}

std::vector<Callout> warnings_of(const ResultFiles& sources) {
  std::vector<std::string> partial;
  std::set<std::string> recorded;
  for (const ResultFile& source : sources) {
    if (!source.report.complete) partial.push_back(source.name);
    recorded.insert(source.report.context.warnings.begin(), source.report.context.warnings.end());
  }
  std::vector<Callout> warnings;
  if (!partial.empty()) {
    warnings.push_back({Tone::bad, "Partial results.",
                        text("The run did not finish in {}, so cases may be missing.",
                             join(partial, ", ", " and "))});
  }
  for (const std::string& warning : recorded) {
    warnings.push_back({Tone::bad, "Warning:", warning + "."});
  }
  return warnings;
}

}  // namespace

Document document_of(const ResultFiles& sources) {
  const SavedResults all = saved_results(sources);
  SavedResults timed, rehearsed, checked;
  for (const SavedResult& saved : all) {
    const Result& result = *saved.result;
    if (result.timing) (result.placement.rehearsed ? rehearsed : timed).push_back(saved);
    if (!result.checks.empty() && result.job.checking.fault.empty() && !was_checked(saved))
      checked.push_back(saved);
  }
  const std::vector<Cohort> timings = cohorts_of(timed);
  Document document{
      .title = "ringbench report",
      .subtitle = subtitle_of(sources, all.size()),
      .warnings = warnings_of(sources),
      .tiles = recommendation_tiles(sources),
      .sections = {recommendation_section(sources), verdict_section(sources),
                   throughput_section(timings), efficiency_section(timings),
                   breakdown_section(timings), rehearsal_section(cohorts_of(rehearsed)),
                   error_section(cohorts_of(checked)), machine_section(sources),
                   case_section(sources)}};
  for (Tile& tile : verdict_tiles(sources)) document.tiles.push_back(std::move(tile));
  std::erase_if(document.sections, [](const Section& section) { return section.empty(); });
  return document;
}

}  // namespace ringbench
