// The verdicts, and the table of every case.
#include <algorithm>
#include <set>

#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"
#include "tool/problem/readings.hpp"
#include "tool/report/result_labels.hpp"
#include "tool/report/sections/sections.hpp"

namespace ringbench {
namespace {

// A planted fault is meant to fail, so one that does is no failure of the run.
struct Tally {
  int64_t passed = 0, failed = 0, broke = 0, skipped = 0, caught = 0, missed = 0, rehearsed = 0;

  void add(const Result& result) {
    const bool planted = !result.job.checking.fault.empty();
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

  int64_t wrong() const { return failed + broke + missed; }
  int64_t right() const { return passed + caught; }
  Tone tone() const {
    if (wrong() > 0) return Tone::bad;
    if (rehearsed > 0) return Tone::plain;
    return right() > 0 ? Tone::good : Tone::faint;
  }

  // The worst first.
  std::vector<std::string> phrases() const {
    std::vector<std::string> all;
    const auto say = [&](int64_t count, std::string phrase) {
      if (count > 0) all.push_back(std::move(phrase));
    };
    say(failed, grouped(failed) + " failed");
    say(broke, grouped(broke) + " broke");
    say(missed, counted(missed, "fault") + " missed");
    say(rehearsed, grouped(rehearsed) + " rehearsed");
    say(passed, grouped(passed) + " passed");
    say(caught, counted(caught, "fault") + " caught");
    say(skipped, grouped(skipped) + " skipped");
    return all;
  }
};

Table verdict_grid(const SavedResults& entries) {
  std::vector<std::string> names;
  std::set<int> rank_counts;
  std::map<std::string, std::map<int, Tally>> tallies;
  for (const SavedResult& saved : entries) {
    const std::string name = was_checked(saved) ? "checked tensors" : saved.c().algorithm;
    if (!tallies.contains(name)) names.push_back(name);
    rank_counts.insert(saved.c().ranks);
    tallies[name][saved.c().ranks].add(*saved.result);
  }
  Table table;
  for (const std::string& name : names) {
    std::vector<Cell>& cells = table.rows.emplace_back(1, Cell{"algorithm", name});
    for (const int ranks : rank_counts) {
      const Tally& tally = tallies[name][ranks];
      cells.push_back({counted(ranks, "rank"), join(tally.phrases()), tally.tone()});
    }
  }
  return table;
}

std::vector<Content> trouble_notes(const SavedResults& entries, const CaseLabels& labels,
                                   bool name_file) {
  std::vector<Content> notes;
  for (const SavedResult& saved : entries) {
    const Result& result = *saved.result;
    if (result.status == Status::skipped || went_as_it_should(result)) continue;
    const char* word = result.status == Status::fail    ? "Failed"
                       : result.status == Status::error ? "Broke"
                                                        : "Missed";
    notes.emplace_back(Callout{Tone::bad,
                               text("{}: {}{}.", word, entry_name(saved, labels),
                                    name_file ? ", in " + saved.source->name : ""),
                               trouble_with(result),
                               result.diagnosis.value_or(std::vector<std::string>())});
  }
  return notes;
}

// Cases that are skipped for one reason share a note.
std::vector<Content> skip_notes(const SavedResults& entries, const CaseLabels& labels) {
  std::map<std::string, SavedResults> by_reason;
  for (const SavedResult& saved : entries) {
    if (saved.result->status == Status::skipped) by_reason[saved.result->reason].push_back(saved);
  }
  std::vector<Content> notes;
  notes.reserve(by_reason.size());
  for (const auto& [reason, skipped] : by_reason) {
    notes.emplace_back(
        Callout{Tone::faint,
                text("Skipped: {}{}.", entry_name(skipped.front(), labels),
                     skipped.size() > 1 ? text(" and {} more", skipped.size() - 1) : ""),
                reason});
  }
  return notes;
}

std::vector<Cell> timing_cells(const Result& result) {
  const Timing t = result.timing.value_or(Timing{.median_ms = 1});
  const bool decode = is_decode(result.job.c);
  const bool alone = result.job.c.ranks == 1;
  std::vector<Cell> cells = {
      {"time", time_text(t.median_ms)},
      {"spread", t.samples_ms.size() > 1 ? text("{:.1f}%", 100 * t.iqr_ms / t.median_ms) : "1 run"},
      {"TFLOP/s", decode ? "" : rate_text(t.tflops)},
      {"GB/s", decode ? rate_text(t.kv_gb_per_s) : ""},
      {"efficiency", alone ? "" : percent_text(t.efficiency)}};
  for (Cell& cell : cells) cell.value = result.timing ? cell.value : "";
  return cells;
}

std::vector<Cell> case_row(const SavedResult& saved, const CaseLabels& labels) {
  const Result& result = *saved.result;
  std::vector<Cell> cells = labels.cells(saved.c());
  if (was_checked(saved)) cells.front().value = "checked tensors";
  cells.push_back({"planted", result.job.checking.fault});
  cells.push_back(verdict_cell(result));
  if (result.status == Status::fail && went_as_it_should(result)) cells.back().tone = Tone::good;
  for (Cell& cell : timing_cells(result)) cells.push_back(std::move(cell));
  std::vector<std::string> notes;
  if (result.timing && result.placement.oversubscribed) notes.emplace_back("shared");
  if (result.timing && result.placement.rehearsed) notes.emplace_back("no transfers");
  if (result.timing && result.timing->throttled_samples > 0) notes.emplace_back("throttled");
  const int64_t bytes = result.peak_bytes_per_rank;
  cells.insert(cells.end(), {{"row error", error_text(largest_error(result, Quantity::output))},
                             {"gradients", error_text(largest_error(result, Quantity::gradients))},
                             {"of bound", percent_text(largest_share_of_bound(result))},
                             {"memory a rank", bytes > 0 ? bytes_text(bytes) : ""},
                             {"note", join(notes), Tone::faint}});
  return cells;
}

}  // namespace

std::vector<Tile> verdict_tiles(const ResultFiles& sources) {
  std::vector<Tile> tiles;
  Tally tally;
  for (const SavedResult& saved : saved_results(sources)) tally.add(*saved.result);
  if (std::vector<std::string> phrases = tally.phrases(); !phrases.empty()) {
    const std::string first = phrases.front();
    phrases.erase(phrases.begin());
    if (tally.rehearsed > 0) {
      phrases.emplace_back("rehearsals are not validated");
    } else if (tally.wrong() == 0) {
      phrases.emplace_back(tally.right() > 0 ? "none failed" : "none ran");
    }
    tiles.push_back({"Verdict", first, join(phrases), tally.tone()});
  }
  for (const ResultFile& source : sources) {
    if (const auto& doctor = source.report.doctor) {
      tiles.push_back({"Ring attention on GPUs", doctor->ready ? "Ready" : "Not ready",
                       machine_name(source.report.context),
                       doctor->ready ? Tone::good : Tone::bad});
    }
  }
  return tiles;
}

Section verdict_section(const ResultFiles& sources) {
  const SavedResults entries = saved_results(sources);
  if (entries.empty()) return {};
  const bool lenient = std::ranges::any_of(entries, [](const SavedResult& e) {
    return e.result->job.checking.verdict == Verdict::allclose;
  });
  const CaseLabels labels = labels_for(entries);
  Section section{"Verdicts",
                  lenient ? "Against the fp64 reference. Some cases were judged by allclose alone."
                          : "A pass is within what rounding explains of the fp64 reference."};
  section.add(trouble_notes(entries, labels, sources.size() > 1), 4);
  section.blocks.emplace_back(verdict_grid(entries));
  section.add(skip_notes(entries, labels), 2);
  section.more_title = text("{} more", grouped(std::ssize(section.more)));
  return section;
}

Section case_section(const ResultFiles& sources) {
  constexpr size_t kMostShown = 12;
  const SavedResults all = saved_results(sources);
  Section section{.title = "Every case", .more_title = counted(std::ssize(all), "case")};
  for (const ResultFile& source : sources) {
    SavedResults entries;
    for (const Result& result : source.report.results) entries.push_back({&source, &result});
    if (entries.empty()) continue;
    const CaseLabels labels = labels_for(entries);
    Table table{dotted({source.name, labels.shared()})};
    for (const SavedResult& saved : entries) table.rows.push_back(case_row(saved, labels));
    (all.size() <= kMostShown ? section.blocks : section.more).emplace_back(std::move(table));
  }
  return section;
}

}  // namespace ringbench
