#include "tool/report/summaries/changes_summary.hpp"

#include <set>
#include <utility>

#include "tool/base/statistics.hpp"
#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"
#include "tool/problem/result_metrics.hpp"
#include "tool/report/numbers.hpp"
#include "tool/report/result_labels.hpp"
#include "tool/report/summaries/inconclusive_summary.hpp"
#include "tool/report/summaries/summary_parts.hpp"

namespace ringbench {
namespace {

std::string time_or_status(const Change::Side& side) {
  if (side.median_ms) return time_text(side.median_ms);
  const Result& result = *side.saved.result;
  if (result.impl) return std::string(name_of(result.impl->outcome));
  return std::string(name_of(result.status));
}

Tone change_tone(const Change& change) {
  if (change.regression) return Tone::bad;
  if (change.inconclusive) return Tone::strong;
  if (change.kind == ChangeKind::faster || change.kind == ChangeKind::started_passing)
    return Tone::good;
  if (change.kind == ChangeKind::slower) return Tone::plain;
  return Tone::faint;
}

Cell change_verdict_cell(const Change& change) {
  std::string words(verdict_of(change));
  if (change.inconclusive) {
    words += ": INCONCLUSIVE";
  } else if (change.kind == ChangeKind::slower) {
    words += change.regression ? ": REGRESSION" : ", within the threshold";
  }
  return {"verdict", words, change_tone(change)};
}

TableRow change_row(const Change& change, const CaseLabels& labels) {
  const Result& result = *change.after.saved.result;
  std::string note, runs;
  if (result.placement.rehearsed) note = "no transfers";
  if (change.before.runs > 1 || change.after.runs > 1)
    runs = text("{}, {}", change.before.runs, change.after.runs);

  TableRow row = labels.cells(result.job.c);
  row.push_back({"planted", result.job.checking.fault});
  row.push_back({.value = note});
  row.push_back({"runs", runs});
  row.push_back({"old", time_or_status(change.before)});
  row.push_back({"new", time_or_status(change.after)});
  row.push_back({"new/old", ratio_text(change.ratio)});
  row.push_back({"noise", ratio_text(change.margin)});
  row.push_back(change_verdict_cell(change));
  return row;
}

void add_new_failures(Document& summary, const Changes& changes, const CaseLabels& labels) {
  std::vector<std::string> stopped_passing, no_longer_rehearsed;
  for (const Change& change : changes.matched) {
    if (change.kind != ChangeKind::stopped_passing) continue;
    const SavedResult& now = change.after.saved;
    std::string item = text("{}: {}", result_name(now, labels), what_went_wrong(*now.result));
    if (change.before.saved.result->status == Status::rehearsed) {
      no_longer_rehearsed.push_back(std::move(item));
    } else {
      stopped_passing.push_back(std::move(item));
    }
  }
  add_headed_list(summary, "Stopped passing", stopped_passing);
  add_headed_list(summary, "No longer rehearsed", no_longer_rehearsed);
}

// The unmatched cases that are inconclusive have lists of their own, and are left out here.
void add_unmatched_cases(Document& summary, const Changes& changes, const CaseLabels& labels) {
  std::set<const Result*> listed;
  for (const Inconclusive& entry : changes.inconclusive) {
    if (entry.saved) listed.insert(entry.saved->result);
  }
  const auto names_of = [&](const SavedResults& results) {
    std::vector<std::string> names;
    for (const SavedResult& saved : results) {
      if (listed.contains(saved.result)) continue;
      names.push_back(result_name(saved, labels));
      if (!has_expected_status(*saved.result))
        names.back() += text(", which does not pass: {}", what_went_wrong(*saved.result));
    }
    return names;
  };
  add_headed_list(summary, "Unmatched, only in the old results", names_of(changes.only_old));
  add_headed_list(summary, "Unmatched, only in the new results", names_of(changes.only_new));
}

// "3 faster, 1 slower, 2 unmatched."
std::string change_counts_text(const Changes& changes) {
  // The kind in the key puts the verdicts in the order of the enum.
  std::map<std::pair<ChangeKind, std::string_view>, int64_t> counts;
  for (const Change& change : changes.matched) ++counts[{change.kind, verdict_of(change)}];
  std::vector<std::string> parts;
  parts.reserve(counts.size() + 1);
  for (const auto& [key, count] : counts)
    parts.push_back(text("{} {}", grouped(count), key.second));
  const int64_t unmatched = std::ssize(changes.only_old) + std::ssize(changes.only_new);
  if (unmatched > 0) parts.push_back(grouped(unmatched) + " unmatched");
  return join(parts) + ".";
}

// A comparison that could not have seen a regression must not read as if there were none.
void add_warning_of_noise(Document& summary, const Changes& changes) {
  constexpr double kLeastNoiseToMention = 0.05;
  std::vector<double> margins;
  for (const Change& change : changes.matched) {
    if (change.margin) margins.push_back(*change.margin);
  }
  if (margins.empty()) return;
  const double typical = median(margins);
  if (typical <= 1 + std::max(changes.threshold, kLeastNoiseToMention)) return;
  const std::string words = text(
      "Noise could hide a change of up to {} in a typical case. To detect smaller changes, use an "
      "idle machine, or repeat each sweep and compare two folders.",
      ratio_text(typical));
  summary.add(Paragraph{.words = words, .wrap = Wrap::flush});
}

// Says what "No regression" covers, since a case may be unmatched, untimed or failing on both
// sides.
std::string what_was_judged(const Changes& changes, const std::string& at_threshold) {
  int64_t passing = 0, timed = 0;
  for (const Change& change : changes.matched) {
    if (change.kind != ChangeKind::not_passing) ++passing;
    if (change.ratio) ++timed;
  }
  const size_t all = changes.matched.size() + changes.only_old.size() + changes.only_new.size();
  std::string words = timed > 0 ? at_threshold : "";
  if (std::cmp_less(passing, all))
    words +=
        text(" in the {} of {} that could be compared", grouped(passing), counted(all, "case"));
  if (timed == 0) return words + ". No times were compared.";
  if (timed < passing) return words + text(". Times were compared for {}.", counted(timed, "case"));
  return words + ".";
}

Paragraph conclusion_of(const Changes& changes) {
  const std::string at_threshold = text(" at a threshold of {:g}%", 100 * changes.threshold);
  if (const int64_t count = changes.regressions(); count > 0) {
    return {
        .lead = counted(count, "regression"), .lead_tone = Tone::bad, .words = at_threshold + "."};
  }
  if (!changes.inconclusive.empty()) {
    return {.lead = "Inconclusive",
            .words = at_threshold + ": a regression is neither proven nor ruled out."};
  }
  return {.lead = "No regression",
          .lead_tone = Tone::good,
          .words = what_was_judged(changes, at_threshold),
          .wrap = Wrap::flush};
}

}  // namespace

Document changes_summary(const Changes& changes) {
  SavedResults all = changes.only_old;
  all.insert(all.end(), changes.only_new.begin(), changes.only_new.end());
  for (const Change& change : changes.matched) all.push_back(change.after.saved);
  const CaseLabels labels = labels_of(all);

  Document summary;
  if (!labels.shared().empty()) summary.add(Paragraph{.words = labels.shared()});
  if (!changes.matched.empty()) {
    Table table;
    for (const Change& change : changes.matched) table.rows.push_back(change_row(change, labels));
    summary.add(BlankLine{});
    summary.add(std::move(table));
  }
  add_new_failures(summary, changes, labels);
  add_inconclusive_cases(summary, changes, labels);
  add_unmatched_cases(summary, changes, labels);
  if (!changes.matched.empty() || !changes.inconclusive.empty()) {
    summary.add(BlankLine{});
    summary.add(Paragraph{.words = change_counts_text(changes)});
    add_warning_of_noise(summary, changes);
    summary.add(conclusion_of(changes));
  }
  return summary;
}

}  // namespace ringbench
