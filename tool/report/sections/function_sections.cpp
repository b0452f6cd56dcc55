// This builds what a report says about users' functions: their features, and their failures.
#include "tool/base/text.hpp"
#include "tool/report/functions/failure_callouts.hpp"
#include "tool/report/functions/feature_table.hpp"
#include "tool/report/sections/sections.hpp"

namespace ringbench {
namespace {

// A sweep's cases are chosen for their sizes, and say little about features.
bool has_feature_table(const Report& report) { return report.command == "validate"; }

FunctionRuns validated_functions(const ResultFiles& sources) {
  FunctionRuns runs = function_runs(sources);
  std::erase_if(runs, [](const FunctionRun& run) { return !has_feature_table(*run.report); });
  return runs;
}

}  // namespace

bool is_in_feature_table(const SavedResult& saved) {
  return is_in_function_run(*saved.result) && has_feature_table(saved.source->report);
}

std::vector<Tile> function_tiles(const ResultFiles& sources) {
  std::vector<Tile> tiles;
  for (const FunctionRun& run : validated_functions(sources)) {
    const OutcomeCounts counts = outcome_counts({run});
    tiles.push_back({.label = run.name,
                     .value = counts.headline,
                     .detail = counts.detail,
                     .tone = counts.tone});
  }
  return tiles;
}

Section feature_section(const ResultFiles& sources) {
  const FunctionRuns runs = validated_functions(sources);
  if (runs.empty()) return {};
  return {.title = "Features",
          .introduction =
              "A feature is right if every case of it that ran was right, against the fp64 "
              "reference. An unsupported case was not judged.",
          .blocks = feature_tables(runs, TableWidth::any)};
}

Section function_section(const ResultFiles& sources) {
  Section section{.title = "Functions",
                  .introduction = "How each was run, and each kind of failure once.",
                  .is_wide = true};
  for (const FunctionRun& run : function_runs(sources)) {
    const std::string how = join_with_dots(
        {run.report->command, calling_text(run), libraries_text(run.report->context)});
    section.blocks.emplace_back(Callout{
        .tone = Tone::strong, .title = run.name, .words = how, .details = list_of(notes_of(run))});
    for (Callout& callout : callouts_by_kind(run)) section.blocks.emplace_back(std::move(callout));
  }
  return section;
}

}  // namespace ringbench
