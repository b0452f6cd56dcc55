// This builds the two sections that cover every case: the counts of their verdicts, and the table
// of their figures.
#include <algorithm>
#include <set>

#include "tool/base/text.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/problem/result_metrics.hpp"
#include "tool/report/numbers.hpp"
#include "tool/report/result_cells.hpp"
#include "tool/report/sections/sections.hpp"
#include "tool/report/speed_blocks.hpp"

namespace ringbench {
namespace {

// A case with a planted fault is meant to fail, so it counts as caught or missed.
struct VerdictCounts {
  int64_t passed = 0, failed = 0, broke = 0, skipped = 0, caught = 0, missed = 0, rehearsed = 0;

  void add(const Result& result) {
    const bool planted = has_planted_fault(result);
    switch (result.status) {
      case Status::pass:
        ++(planted ? missed : passed);
        break;
      case Status::fail:
        ++(planted ? caught : failed);
        break;
      case Status::error:
        ++broke;
        break;
      case Status::skipped:
        ++skipped;
        break;
      case Status::rehearsed:
        ++rehearsed;
        break;
    }
  }

  bool any_wrong() const { return failed + broke + missed > 0; }
  bool any_right() const { return passed + caught > 0; }

  Tone tone() const {
    if (any_wrong()) return Tone::bad;
    if (rehearsed > 0) return Tone::plain;
    if (any_right()) return Tone::good;
    return Tone::faint;
  }

  // Gives a phrase for each count that is not 0, with the worst news first.
  std::vector<std::string> phrases() const {
    std::vector<std::string> all;
    if (failed > 0) all.push_back(grouped(failed) + " failed");
    if (broke > 0) all.push_back(grouped(broke) + " broke");
    if (missed > 0) all.push_back(counted(missed, "fault") + " missed");
    if (rehearsed > 0) all.push_back(grouped(rehearsed) + " rehearsed");
    if (passed > 0) all.push_back(grouped(passed) + " passed");
    if (caught > 0) all.push_back(counted(caught, "fault") + " caught");
    if (skipped > 0) all.push_back(grouped(skipped) + " skipped");
    return all;
  }
};

// There must be at least one result.
Tile verdict_tile(const SavedResults& results) {
  VerdictCounts counts;
  for (const SavedResult& saved : results) counts.add(*saved.result);
  const std::vector<std::string> phrases = counts.phrases();
  std::vector<std::string> details(phrases.begin() + 1, phrases.end());
  if (counts.rehearsed > 0) {
    details.emplace_back("rehearsals are not validated");
  } else if (!counts.any_wrong()) {
    details.emplace_back(counts.any_right() ? "none failed" : "none ran");
  }
  return {
      .label = "Verdict", .value = phrases.front(), .detail = join(details), .tone = counts.tone()};
}

Tile readiness_tile(const Report& report) {
  Tile tile{.label = "Ring attention on GPUs",
            .value = "Ready",
            .detail = machine_name(report.context),
            .tone = Tone::good};
  if (const std::string doubts = speed_doubts(*report.doctor); !doubts.empty()) {
    tile.value = "Ready, with doubts";
    tile.detail = join_with_dots({doubts, tile.detail});
    tile.tone = Tone::bad;
  }
  if (!report.doctor->ready) {
    tile.value = "Not ready";
    tile.tone = Tone::bad;
  }
  return tile;
}

// It has a row for each algorithm and a column for each rank count.
Table verdict_counts_table(const SavedResults& results) {
  std::vector<std::string> algorithm_names;
  std::set<int> rank_counts;
  std::map<std::string, std::map<int, VerdictCounts>> counts;
  for (const SavedResult& saved : results) {
    const std::string name = algorithm_label(saved);
    if (!counts.contains(name)) algorithm_names.push_back(name);
    rank_counts.insert(saved.c().ranks);
    counts[name][saved.c().ranks].add(*saved.result);
  }
  Table table;
  for (const std::string& name : algorithm_names) {
    TableRow& row = table.rows.emplace_back();
    row.push_back({"algorithm", name});
    for (const int ranks : rank_counts) {
      const VerdictCounts& here = counts[name][ranks];
      row.push_back({counted(ranks, "rank"), join(here.phrases()), here.tone()});
    }
  }
  return table;
}

// The result must not have gone as it should, so a pass means that a planted fault went unseen.
const char* failure_word(const Result& result) {
  if (result.status == Status::fail) return "Failed";
  if (result.status == Status::error) return "Broke";
  return "Missed";
}

DocumentBlocks failure_callouts(const SavedResults& results, const CaseLabels& labels,
                                size_t file_count) {
  DocumentBlocks callouts;
  for (const SavedResult& saved : results) {
    const Result& result = *saved.result;
    if (result.status == Status::skipped || has_expected_status(result)) continue;
    if (saved.c().has_impl()) continue;  // The section on functions tells each kind once.
    std::string title = text("{}: {}", failure_word(result), result_name(saved, labels));
    if (file_count > 1) title += ", in " + saved.source->name;
    Callout callout{.tone = Tone::bad, .title = title + ".", .words = what_went_wrong(result)};
    if (result.findings) callout.details = list_of(result.findings->diagnosis);
    callouts.emplace_back(std::move(callout));
  }
  return callouts;
}

// Cases that are skipped for one reason share a callout.
DocumentBlocks skipped_callouts(const SavedResults& results, const CaseLabels& labels) {
  std::map<std::string, SavedResults> by_reason;
  for (const SavedResult& saved : results) {
    if (saved.result->status == Status::skipped) by_reason[saved.result->reason].push_back(saved);
  }
  DocumentBlocks callouts;
  callouts.reserve(by_reason.size());
  for (const auto& [reason, skipped] : by_reason) {
    const std::string title = text("Skipped: {}{}.", result_name(skipped.front(), labels),
                                   and_the_others(skipped.size()));
    callouts.emplace_back(Callout{.tone = Tone::faint, .title = title, .words = reason});
  }
  return callouts;
}

const char* meaning_of_verdicts(const SavedResults& results) {
  const auto by_allclose_alone = [](const SavedResult& saved) {
    return saved.result->job.checking.verdict == Verdict::allclose;
  };
  if (std::ranges::any_of(results, by_allclose_alone))
    return "Against the fp64 reference. Some cases were judged by allclose alone.";
  return "A pass is within what rounding explains of the fp64 reference.";
}

TableRow saved_speed_cells(const Result& result) {
  const Case& c = result.job.c;
  const Timing timing = result.timing.value_or(Timing{});
  std::string tflops, gb_per_s;
  if (decodes(c)) {
    gb_per_s = rate_text(timing.kv_gb_per_s);
  } else {
    tflops = rate_text(timing.tflops);
  }
  TableRow row = time_cells(timing);
  row.push_back({"TFLOP/s", tflops});
  row.push_back({"GB/s", gb_per_s});
  row.push_back({"efficiency", saved_share_text(unless_one_rank(c, timing.efficiency))});
  if (!result.timing) clear_values(row);
  return row;
}

// Says why a case's verdict or time may mislead.
std::string caveats_of(const Result& result) {
  // Only `check` takes --allow, and it times nothing.
  if (const auto allowed = allowed_names(result); !allowed.empty())
    return "--allow " + join(allowed, ",");
  if (!result.timing) return "";
  std::vector<std::string_view> caveats = timing_caveats(result);
  if (result.placement.rehearsed) caveats.emplace_back("no transfers");
  return join(caveats);
}

TableRow saved_case_row(const SavedResult& saved, const CaseLabels& labels) {
  const Result& result = *saved.result;
  Cell verdict = verdict_cell(result);
  if (result.status == Status::fail && has_expected_status(result)) verdict.tone = Tone::good;

  TableRow row = labels.cells(saved.c());
  row.front().value = algorithm_label(saved);
  row.push_back({"planted", result.job.checking.fault});
  row.push_back(verdict);
  append_cells(row, saved_speed_cells(result));
  row.push_back({"row error", saved_error_text(largest_error(result, Quantity::output))});
  row.push_back({"gradients", saved_error_text(largest_error(result, Quantity::gradients))});
  row.push_back({"of bound", saved_share_text(largest_share_of_bound(result))});
  row.push_back({"memory a rank", nonzero_bytes_text(result.peak_bytes_per_rank)});
  row.push_back({"note", caveats_of(result), Tone::faint});
  return row;
}

Table table_of_cases(const ResultFile& source) {
  const CaseLabels labels = labels_of(source.report);
  Table table{.caption = join_with_dots({source.name, labels.shared()})};
  for (const Result& result : source.report.results)
    table.rows.push_back(saved_case_row({.source = &source, .result = &result}, labels));
  return table;
}

SavedResults results_outside_feature_table(const ResultFiles& sources) {
  SavedResults results = saved_results(sources);
  std::erase_if(results, is_in_feature_table);
  return results;
}

}  // namespace

std::vector<Tile> verdict_tiles(const ResultFiles& sources) {
  std::vector<Tile> tiles;
  const SavedResults results = results_outside_feature_table(sources);
  if (!results.empty()) {
    tiles.push_back(verdict_tile(results));
    if (results.size() < saved_results(sources).size()) tiles.back().label = "The other cases";
  }
  for (const ResultFile& source : sources) {
    if (source.report.doctor) tiles.push_back(readiness_tile(source.report));
  }
  return tiles;
}

Section verdict_section(const ResultFiles& sources) {
  constexpr size_t kMostFailuresShown = 4;
  constexpr size_t kMostSkipsShown = 2;
  const SavedResults results = results_outside_feature_table(sources);
  if (results.empty()) return {};
  const CaseLabels labels = labels_of(results);
  Section section{.title = "Verdicts", .introduction = meaning_of_verdicts(results)};
  section.add(failure_callouts(results, labels, sources.size()), kMostFailuresShown);
  section.blocks.emplace_back(verdict_counts_table(results));
  section.add(skipped_callouts(results, labels), kMostSkipsShown);
  section.collapsed_title = text("{} more", grouped(std::ssize(section.collapsed)));
  return section;
}

Section case_section(const ResultFiles& sources) {
  constexpr int64_t kMostCasesShown = 12;
  DocumentBlocks tables;
  int64_t case_count = 0;
  for (const ResultFile& source : sources) {
    case_count += std::ssize(source.report.results);
    if (!source.report.results.empty()) tables.emplace_back(table_of_cases(source));
  }
  Section section{.title = "Every case", .collapsed_title = counted(case_count, "case")};
  if (case_count <= kMostCasesShown) {
    section.blocks = std::move(tables);
  } else {
    section.collapsed = std::move(tables);
  }
  return section;
}

}  // namespace ringbench
