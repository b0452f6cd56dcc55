#include "tool/report/sections/sections.hpp"

#include <set>

#include "tool/base/text.hpp"
#include "tool/problem/result_metrics.hpp"

namespace ringbench {
namespace {

// "12 cases", "2 files", the machine and the days.
std::string subtitle_of(const ResultFiles& sources, int64_t case_count) {
  std::set<std::string> machines, days;
  for (const ResultFile& source : sources) {
    const Context& context = source.report.context;
    machines.insert(machine_name(context));
    if (!context.date.empty())
      days.insert(context.date.substr(0, context.date.find_first_of("T ")));
  }
  std::string cases;
  if (case_count > 0) cases = counted(case_count, "case");
  std::string files = counted(std::ssize(sources), "file");
  if (sources.size() == 1) files = sources.front().name;
  std::string where = counted(std::ssize(machines), "machine");
  if (machines.size() == 1) where = *machines.begin();
  std::string when = join(days);
  if (days.size() > 1) when = *days.begin() + " to " + *days.rbegin();
  return join_with_dots({cases, files, where, when});
}

std::vector<Callout> report_warnings(const ResultFiles& sources) {
  std::vector<std::string> partial_files;
  std::set<std::string> recorded;
  int64_t impossible = 0;
  for (const ResultFile& source : sources) {
    impossible += std::ranges::count_if(source.report.results, [](const Result& result) {
      return !impossible_figures(result).empty();
    });
    if (!source.report.complete) partial_files.push_back(source.name);
    recorded.insert(source.report.context.warnings.begin(), source.report.context.warnings.end());
  }
  std::vector<Callout> warnings;
  if (!partial_files.empty()) {
    warnings.push_back({.tone = Tone::bad,
                        .title = "Partial results.",
                        .words = text("The run did not finish in {}, so cases may be missing.",
                                      join(partial_files, ", ", " and "))});
  }
  if (impossible > 0) {
    warnings.push_back(
        {.title = "Figures not to be trusted.",
         .words = text("In {}, the efficiency is above the plan's ceiling or the rate is above the "
                       "machine's peak. The table of cases marks them.",
                       counted(impossible, "case"))});
  }
  for (const std::string& warning : recorded)
    warnings.push_back({.tone = Tone::bad, .title = "Warning:", .words = warning + "."});
  return warnings;
}

void number_functions(DocumentBlocks& blocks, const std::map<std::string, size_t>& places) {
  for (DocumentBlock& block : blocks) {
    auto* chart = std::get_if<Chart>(&block);
    if (chart == nullptr) continue;
    for (ChartPanel& panel : chart->panels) {
      for (ChartPoint& point : panel.points) {
        if (places.contains(point.algorithm)) point.function = places.at(point.algorithm);
      }
    }
  }
}

// Gives each user's function one place, so that it looks the same on every chart of the page.
void number_functions(Document& document, const SavedResults& results) {
  std::map<std::string, size_t> places;
  for (const SavedResult& saved : results) {
    if (saved.c().has_impl()) places.try_emplace(saved.c().algorithm, places.size());
  }
  for (Section& section : document.sections) {
    number_functions(section.blocks, places);
    number_functions(section.collapsed, places);
  }
}

}  // namespace

Document document_of(const ResultFiles& sources) {
  const SavedResults all = saved_results(sources);
  SavedResults timed, rehearsed, validated;
  for (const SavedResult& saved : all) {
    const Result& result = *saved.result;
    // A rehearsal's time leaves out the transfers, so it must not share a chart with real times.
    if (result.timing && !result.placement.rehearsed) timed.push_back(saved);
    if (result.timing && result.placement.rehearsed) rehearsed.push_back(saved);
    if (!result.checks.empty() && !has_planted_fault(result) && !came_from_check(saved))
      validated.push_back(saved);
  }
  const ResultGroups timed_groups = group_results(timed);

  Document document{.title = "ringbench report",
                    .subtitle = subtitle_of(sources, std::ssize(all)),
                    .warnings = report_warnings(sources),
                    .tiles = recommendation_tiles(sources)};
  for (Tile& tile : function_tiles(sources)) document.tiles.push_back(std::move(tile));
  for (Tile& tile : verdict_tiles(sources)) document.tiles.push_back(std::move(tile));
  document.add(recommendation_section(sources));
  document.add(feature_section(sources));
  document.add(function_section(sources));
  document.add(verdict_section(sources));
  document.add(throughput_section(timed_groups));
  document.add(efficiency_section(timed_groups));
  document.add(breakdown_section(timed_groups));
  document.add(rehearsal_section(group_results(rehearsed)));
  document.add(error_section(group_results(validated)));
  document.add(machine_section(sources));
  document.add(case_section(sources));
  number_functions(document, all);
  return document;
}

}  // namespace ringbench
