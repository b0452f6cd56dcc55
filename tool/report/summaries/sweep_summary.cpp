// This builds what `sweep` prints: each case's time, where the time went, and what is recommended.
#include <algorithm>

#include "tool/base/text.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/problem/result_metrics.hpp"
#include "tool/report/numbers.hpp"
#include "tool/report/result_cells.hpp"
#include "tool/report/result_labels.hpp"
#include "tool/report/summaries/summaries.hpp"
#include "tool/report/summaries/summary_parts.hpp"

namespace ringbench {
namespace {

// A sweep is on one kind of device, and either rehearses all of its cases or none.
bool was_rehearsed(const Report& report) { return report.results.front().placement.rehearsed; }
bool ran_on_cpu(const Report& report) {
  return report.results.front().placement.device == DeviceKind::cpu;
}

// A row's last cell says why its time may mislead, or why it has none.
Cell timing_note_cell(const Result& result) {
  if (!result.timing) {
    Cell verdict = verdict_cell(result);
    verdict.heading.clear();
    return verdict;
  }
  return {.value = join(timing_caveats(result)), .tone = Tone::faint};
}

TableRow speed_cells(const Result& result) {
  const Case& c = result.job.c;
  const Timing timing = result.timing.value_or(Timing{});
  std::string speedup;
  if (timing.speedup) speedup = text("{:.2f}", *timing.speedup);

  TableRow row = time_cells(timing);
  if (decodes(c)) {
    row.push_back({"GB/s", three_digits_text(timing.kv_gb_per_s)});
  } else {
    row.push_back({"TFLOP/s", three_digits_text(timing.tflops)});
  }
  row.push_back({"of peak", percent_text(timing.share_of_limit)});
  row.push_back({"speed-up", speedup});
  row.push_back({"efficiency", percent_text(unless_one_rank(c, timing.efficiency))});
  row.push_back({"ceiling", percent_text(unless_one_rank(c, timing.ceiling))});
  if (c.has_impl()) row.back().value.clear();  // A function has no plan that would give one.
  if (!result.timing) clear_values(row);
  return row;
}

TableRow sweep_row(const Result& result, const Report& report, const CaseLabels& labels) {
  const Case& c = result.job.c;
  TableRow row = labels.cells(c);
  if (was_rehearsed(report)) {
    append_cells(row, rehearsal_cells(result));
  } else {
    const auto tokens = std::ranges::find(row, "tokens", &Cell::heading);
    row.insert(tokens + 1, Cell{"a rank", abbreviated(ceil_div(c.seq_len, c.ranks))});
    append_cells(row, speed_cells(result));
  }
  row.push_back(timing_note_cell(result));
  return row;
}

void add_timing_table(Document& summary, const Report& report, std::string title,
                      const Results& results) {
  if (results.empty()) return;
  const CaseLabels labels = labels_of(results);
  Table table;
  for (const Result* result : results) table.rows.push_back(sweep_row(*result, report, labels));
  if (was_rehearsed(report)) title += ", rehearsed";
  summary.add(BlankLine{});
  summary.add(Paragraph{.lead = std::move(title), .words = ": " + labels.shared()});
  summary.add(std::move(table));
}

// Decode has a table of its own, because its speed is in other units.
void add_timing_tables(Document& summary, const Report& report) {
  Results whole_sequence, decode;
  for (const Result& result : report.results) {
    if (result.status == Status::skipped) continue;
    if (decodes(result.job.c)) {
      decode.push_back(&result);
    } else {
      whole_sequence.push_back(&result);
    }
  }
  add_timing_table(summary, report, "Whole sequence", whole_sequence);
  add_timing_table(summary, report, "Decode", decode);
}

void add_impossible_figures(Document& summary, const Report& report) {
  const CaseLabels labels = labels_of(report);
  ItemList list{.wrap = Wrap::hanging};
  for (const Result& result : report.results) {
    for (const std::string& sentence : impossible_figures(result))
      list.add(text("{}: {}", labels.name(result.job.c), sentence));
  }
  if (list.items.empty()) return;
  summary.add(BlankLine{});
  summary.add(Paragraph{.lead = "Figures not to be trusted"});
  summary.add(std::move(list));
}

void add_hint_about_one_rank(Document& summary, const Report& report) {
  const auto on_one = [](const Result& r) { return r.job.c.ranks == 1 && !is_baseline(r.job.c); };
  if (std::ranges::any_of(report.results, on_one)) return;
  const char* missing = was_rehearsed(report) ? "Efficiency" : "Speed-up";
  add_remark(summary, text("{} is against one rank; add 1 to --ranks to see it.", missing));
}

// The share of an iteration for which each rank waited, or only their range if there are many.
std::string waits_text(const Breakdown& breakdown) {
  constexpr size_t kMostListed = 16;
  std::vector<double> shares;
  shares.reserve(breakdown.ranks.size());
  for (const auto& rank : breakdown.ranks) shares.push_back(rank.wait_ms / breakdown.together_ms);
  if (shares.size() > kMostListed) {
    const auto [least, most] = std::ranges::minmax(shares);
    return text("from {} to {}", percent_text(least), percent_text(most));
  }
  std::vector<std::string> waits;
  waits.reserve(shares.size());
  for (const double share : shares) waits.push_back(percent_text(share));
  return join(waits, " ");
}

void add_breakdowns(Document& summary, const Report& report) {
  const Results results =
      results_where(report, [](const Result& r) { return r.timing && r.timing->breakdown; });
  if (results.empty()) return;
  const CaseLabels labels = labels_of(results);
  summary.add(BlankLine{});
  summary.add(Paragraph{.lead = "Breakdown"});
  for (const Result* result : results) {
    const Breakdown& breakdown = *result->timing->breakdown;
    std::string times =
        text("Compute alone {}, transfers alone {}, together {}.", time_text(breakdown.compute_ms),
             time_text(breakdown.transfer_ms), time_text(breakdown.together_ms));
    times += text(" Wait by rank: {}.", waits_text(breakdown));
    summary.add(Paragraph{.words = labels.name(result->job.c), .indent = 2});
    summary.add(Paragraph{.words = times, .indent = 4});
    summary.add(Paragraph{.words = breakdown.sentence, .indent = 4, .wrap = Wrap::flush});
  }
}

std::string fastest_text(const Recommendation& recommendation) {
  if (!recommendation.best) return "nothing ran on its own cores or GPUs";
  const Result& best = *recommendation.best;
  std::string words =
      text("{}, {}", algorithm_on_ranks(best.job.c), time_text(best.timing->median_ms));
  const std::vector<Result>& close = recommendation.too_close_to_call;
  if (!close.empty()) {
    words += text(" (too close to call: {}{})", algorithm_on_ranks(close.front().job.c),
                  and_the_others(close.size()));
  }
  return words;
}

void add_recommendation_table(Document& summary, const Report& report, std::string title,
                              const std::vector<const Recommendation*>& recommendations) {
  if (recommendations.empty()) return;
  const char* fastest = ran_on_cpu(report) ? "fastest on this CPU" : "fastest measured";
  Table table{.rows = recommendation_rows(recommendations).rows};
  for (size_t i = 0; i < recommendations.size(); ++i) {
    const Recommendation& recommendation = *recommendations[i];
    TableRow& row = table.rows[i];
    row.push_back({"sequence-parallel size", text("{}", recommendation.sequence_parallel_size)});
    if (!was_rehearsed(report)) row.push_back({fastest, fastest_text(recommendation)});
  }
  summary.add(BlankLine{});
  summary.add(
      Paragraph{.lead = std::move(title), .words = " for " + gpus_text(*recommendations.front())});
  summary.add(std::move(table));
}

void add_recommendations(Document& summary, const Report& report) {
  std::vector<const Recommendation*> whole_sequence, decode;
  for (const Recommendation& recommendation : report.recommendations) {
    if (recommendation.phase == ModelPhase::decode) {
      decode.push_back(&recommendation);
    } else {
      whole_sequence.push_back(&recommendation);
    }
  }
  add_recommendation_table(summary, report, "Recommendation", whole_sequence);
  add_recommendation_table(summary, report, "Recommendation for decode,", decode);

  std::string caveat = "The size is the power-of-two heuristic's.";
  if (was_rehearsed(report)) {
    caveat += " Only a run with its transfers can say what is fastest.";
  } else if (ran_on_cpu(report)) {
    caveat += " What is fastest on a CPU says nothing about GPUs.";
  }
  summary.add(BlankLine{});
  summary.add(Paragraph{.words = caveat});
}

}  // namespace

Document sweep_summary(const Report& report) {
  Document summary;
  if (!report.recommendations.empty()) {
    add_machine_line(summary, report);
    add_timing_tables(summary, report);
    if (was_rehearsed(report)) add_remark(summary, rehearsal_explanation());
    add_impossible_figures(summary, report);
    add_hint_about_one_rank(summary, report);
    add_breakdowns(summary, report);
    add_recommendations(summary, report);
  }
  add_outcome(summary, report);
  return summary;
}

}  // namespace ringbench
