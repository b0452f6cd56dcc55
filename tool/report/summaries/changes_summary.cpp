#include "tool/report/summaries/changes_summary.hpp"

#include "tool/base/statistics.hpp"
#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"
#include "tool/report/document/escape.hpp"
#include "tool/report/result_cells.hpp"

namespace ringbench {
namespace {

std::string escaped_bullet(std::string_view words) {
  return "  " + wrapped(printable(words), 2, 4) + "\n";
}

std::string side_text(const Change::Side& side) {
  const Result& result = *side.saved.result;
  return side.median_ms ? time_text(side.median_ms) : std::string(name_of(result.status));
}

Cell movement_cell(const Change& change) {
  const bool slower = change.kind == ChangeKind::slower;
  const bool better =
      change.kind == ChangeKind::faster || change.kind == ChangeKind::started_passing;
  std::string words(verdict_of(change));
  if (slower) words += change.regression ? ": REGRESSION" : ", within the threshold";
  return {"verdict", words,
          change.regression ? Tone::bad
          : better          ? Tone::good
          : slower          ? Tone::plain
                            : Tone::faint};
}

std::vector<Cell> row_of(const Change& change, const CaseLabels& labels) {
  const bool repeated = change.before.runs > 1 || change.after.runs > 1;
  std::vector<Cell> cells = labels.cells(change.after.saved.c());
  cells.insert(cells.end(),
               {{"planted", change.after.saved.result->job.checking.fault},
                {"", change.after.saved.result->placement.rehearsed ? "no transfers" : ""},
                {"runs", repeated ? text("{}, {}", change.before.runs, change.after.runs) : ""},
                {"old", side_text(change.before)},
                {"new", side_text(change.after)},
                {"new/old", change.ratio ? text("{:.2f}x", *change.ratio) : ""},
                {"noise", change.margin ? text("{:.2f}x", *change.margin) : ""},
                movement_cell(change)});
  for (Cell& cell : cells) cell.value = printable(cell.value);
  return cells;
}

std::string list_text(std::string_view heading, const std::vector<std::string>& items) {
  std::string lines = items.empty() ? "" : text("\n{}\n", toned(heading, Tone::strong));
  for (const std::string& item : items) lines += escaped_bullet(item);
  return lines;
}

std::string lists_text(const Changes& changes, const CaseLabels& labels) {
  std::vector<std::string> stopped, unrehearsed, only_old, only_new;
  for (const Change& change : changes.matched) {
    if (change.kind != ChangeKind::stopped_passing) continue;
    const SavedResult& now = change.after.saved;
    const bool was_rehearsed = change.before.saved.result->status == Status::rehearsed;
    (was_rehearsed ? unrehearsed : stopped)
        .push_back(text("{}: {}", entry_name(now, labels), trouble_with(*now.result)));
  }
  for (const SavedResult& saved : changes.only_old) only_old.push_back(entry_name(saved, labels));
  for (const SavedResult& saved : changes.only_new) only_new.push_back(entry_name(saved, labels));
  return list_text("Stopped passing", stopped) + list_text("No longer rehearsed", unrehearsed) +
         list_text("Unmatched, only in the old results", only_old) +
         list_text("Unmatched, only in the new results", only_new);
}

// A comparison that could not have seen a regression must not read as if there were none.
std::string blindness_text(const Changes& changes) {
  std::vector<double> margins;
  for (const Change& change : changes.matched) {
    if (change.margin) margins.push_back(*change.margin);
  }
  if (margins.empty() || median(margins) <= 1 + std::max(changes.threshold, 0.05)) return "";
  return wrapped(text("Noise could hide a change of up to {:.2f}x in a typical case. To see less, "
                      "use an idle machine, or repeat each sweep and compare two folders.",
                      median(margins)),
                 0, 0) +
         "\n";
}

std::string tally_text(const Changes& changes) {
  std::map<std::pair<ChangeKind, std::string_view>, int64_t> counts;
  for (const Change& change : changes.matched) ++counts[{change.kind, verdict_of(change)}];
  std::vector<std::string> parts;
  parts.reserve(counts.size() + 1);
  for (const auto& [verdict, count] : counts)
    parts.push_back(text("{} {}", grouped(count), verdict.second));
  if (const int64_t unmatched = std::ssize(changes.only_old) + std::ssize(changes.only_new))
    parts.push_back(grouped(unmatched) + " unmatched");
  const int64_t regressions = changes.regressions();
  const std::string verdict = regressions > 0 ? toned(counted(regressions, "regression"), Tone::bad)
                                              : toned("No regression", Tone::good);
  return text("\n{}.\n{}{} at a threshold of {:g}%.\n", join(parts), blindness_text(changes),
              verdict, 100 * changes.threshold);
}

}  // namespace

Document changes_summary(const Changes& changes) {
  std::vector<SavedResult> all = changes.only_old;
  all.insert(all.end(), changes.only_new.begin(), changes.only_new.end());
  for (const Change& change : changes.matched) all.push_back(change.after.saved);
  if (all.empty()) return document_of_text("");
  const CaseLabels labels = labels_for(all);
  std::vector<std::vector<Cell>> rows;
  rows.reserve(changes.matched.size());
  for (const Change& change : changes.matched) rows.push_back(row_of(change, labels));
  const std::string head = labels.shared().empty() ? "" : labels.shared() + "\n";
  if (rows.empty()) return document_of_text(head + lists_text(changes, labels));
  return document_of_text(
      text("{}\n{}{}{}", head, table_text(rows), lists_text(changes, labels), tally_text(changes)));
}

}  // namespace ringbench
