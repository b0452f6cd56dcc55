// This builds the sections that set measured cases against each other: throughput, efficiency, the
// breakdown of the time, rehearsals and error.
#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "tool/base/text.hpp"
#include "tool/formats/results/case_key.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/problem/names.hpp"
#include "tool/report/numbers.hpp"
#include "tool/report/result_cells.hpp"
#include "tool/report/sections/sections.hpp"

namespace ringbench {
namespace {

// Shows the first few blocks, and collapses the others under a title such as "3 more charts".
void add_collapsing(Section& section, DocumentBlocks blocks, std::string_view noun) {
  constexpr size_t kMostShown = 4;
  section.add(std::move(blocks), kMostShown);
  section.collapsed_title = counted(std::ssize(section.collapsed), text("more {}", noun));
}

// Gathers the results that have equal keys, in the order in which the keys first appear.
std::vector<SavedResults> split_by(const SavedResults& results,
                                   const std::function<std::string(const Case&)>& key) {
  std::vector<SavedResults> parts;
  std::map<std::string, size_t> part_of_key;
  for (const SavedResult& saved : results) {
    const auto [found, is_new] = part_of_key.try_emplace(key(saved.c()), parts.size());
    if (is_new) parts.emplace_back();
    parts[found->second].push_back(saved);
  }
  return parts;
}

// Cases have the same key if they differ only in their length and in how they are shared out.
std::string key_at_any_length(const Case& given) {
  Case c = given;
  c.impl.clear();
  c.algorithm.clear();
  if (decodes(given)) c.algorithm = "decode";
  c.ranks = 0;
  c.ulysses_size = c.ring_seq_size = 0;
  if (c.query_len == c.seq_len) c.query_len = 0;
  c.seq_len = 0;
  // These lists may have been drawn at random for each length, so only their sizes count.
  for (auto* list : {&c.lengths, &c.query_lengths, &c.documents, &c.query_documents})
    std::ranges::fill(*list, 0);
  return case_key(c);
}

// Cases have the same key if they differ only in their algorithm and ranks.
std::string key_on_any_ranks(Case c) {
  c.impl.clear();
  c.algorithm.clear();
  c.ranks = 0;
  c.ulysses_size = 0;
  return case_key(c);
}

std::string phase_title(const Case& c) {
  if (decodes(c)) return "Decode";
  if (c.backward) return "Training";
  return "Prefill";
}

// The results must be of one phase.
std::string phase_caption(const SavedResults& results, const CaseLabels& labels,
                          const std::string& group_label) {
  return join_with_dots({phase_title(results.front().c()) + ": " + labels.shared(), group_label});
}

// Makes a chart for each problem of each group. `draw` leaves the caption empty, and gives no
// panels if it has nothing to show.
DocumentBlocks chart_per_problem(const ResultGroups& groups,
                                 Chart (*draw)(const SavedResults&, const CaseLabels&)) {
  DocumentBlocks charts;
  for (const ResultGroup& group : groups) {
    for (const SavedResults& problem : split_by(group.results, key_at_any_length)) {
      const CaseLabels labels = labels_of(problem);
      Chart chart = draw(problem, labels);
      chart.caption = phase_caption(problem, labels, group.label);
      if (!chart.panels.empty()) charts.emplace_back(std::move(chart));
    }
  }
  return charts;
}

Chart throughput_chart(const SavedResults& problem, const CaseLabels& labels) {
  // Decode is limited by memory, so its speed is that at which it reads the cache.
  const bool decode = decodes(problem.front().c());
  Chart chart{.x_title = "tokens", .y_title = decode ? "GB/s" : "TFLOP/s"};
  std::map<int, std::vector<ChartPoint>> by_ranks;
  for (const SavedResult& saved : problem) {
    const Case& c = saved.c();
    const Timing& timing = *saved.result->timing;
    const double rate = decode ? timing.kv_gb_per_s : timing.tflops;
    by_ranks[c.ranks].push_back({.algorithm = c.algorithm,
                                 .x = c.seq_len,
                                 .y = rate,
                                 .tooltip = text("{}: {} {}, {}", labels.name(c), rate_text(rate),
                                                 chart.y_title, time_text(timing.median_ms)),
                                 .oversubscribed = saved.result->placement.oversubscribed});
  }
  for (const auto& [ranks, points] : by_ranks)
    chart.panels.push_back({.title = counted(ranks, "rank"), .points = points});
  return chart;
}

Chart efficiency_chart(const SavedResults& problem, const CaseLabels& labels) {
  // An algorithm is drawn only at the lengths at which it has an efficiency on several ranks.
  std::set<std::pair<int64_t, std::string>> drawn;
  for (const SavedResult& saved : problem) {
    if (saved.c().ranks > 1 && saved.result->timing->efficiency)
      drawn.emplace(saved.c().seq_len, saved.c().algorithm);
  }
  std::map<int64_t, std::vector<ChartPoint>> by_length;
  for (const SavedResult& saved : problem) {
    const Case& c = saved.c();
    const Timing& timing = *saved.result->timing;
    if (!timing.efficiency || !drawn.contains({c.seq_len, c.algorithm})) continue;
    by_length[c.seq_len].push_back(
        {.algorithm = c.algorithm,
         .x = c.ranks,
         .y = *timing.efficiency,
         .tooltip = text("{}: {}, where the plan allows {}", labels.name(c),
                         saved_share_text(timing.efficiency), saved_share_text(timing.ceiling)),
         .oversubscribed = saved.result->placement.oversubscribed,
         .ceiling = timing.ceiling});
  }
  Chart chart{.x_title = "ranks", .y_title = "efficiency", .y_scale = Chart::Scale::percent};
  for (const auto& [length, points] : by_length)
    chart.panels.push_back({.title = abbreviated(length) + " tokens", .points = points});
  return chart;
}

double mean_compute_ms(const Breakdown& breakdown) {
  if (breakdown.ranks.empty()) return breakdown.compute_ms;
  double mean_ms = 0;
  for (const auto& rank : breakdown.ranks)
    mean_ms += rank.compute_ms / static_cast<double>(breakdown.ranks.size());
  return mean_ms;
}

// Splits an iteration into the mean rank's compute, the wait for the busiest rank, the transfers
// that were not hidden, and the rest.
std::vector<double> shares_of_time(const Breakdown& breakdown) {
  const double compute_ms = mean_compute_ms(breakdown);
  const double imbalance_ms = std::max(breakdown.compute_ms - compute_ms, 0.0);
  const double beyond_compute_ms = std::max(breakdown.together_ms - breakdown.compute_ms, 0.0);
  const double exposed_ms = std::min(beyond_compute_ms, breakdown.transfer_ms);
  const double whole_ms = compute_ms + imbalance_ms + beyond_compute_ms;
  std::vector<double> shares = {compute_ms, imbalance_ms, exposed_ms,
                                beyond_compute_ms - exposed_ms};
  for (double& share : shares) share = whole_ms > 0 ? share / whole_ms : 0;
  return shares;
}

Table breakdown_table(const SavedResults& results, const std::string& group_label) {
  const CaseLabels labels = labels_of(results);
  Table table{.caption = phase_caption(results, labels, group_label)};
  table.bars.parts = {"compute", "imbalance", "exposed transfers", "other"};
  for (const SavedResult& saved : results) {
    const Breakdown& breakdown = *saved.result->timing->breakdown;
    Cell note{.heading = "note", .tone = Tone::faint};
    if (saved.result->placement.oversubscribed) note.value = "shared";

    TableRow& row = table.rows.emplace_back(labels.cells(saved.c()));
    table.bars.before_column = row.size();
    table.bars.shares.push_back(shares_of_time(breakdown));
    row.push_back({"bound by", std::string(name_of(breakdown.bound))});
    row.push_back({"compute alone", time_text(breakdown.compute_ms)});
    row.push_back(
        {"transfers alone", time_text(unless_one_rank(saved.c(), breakdown.transfer_ms))});
    row.push_back({"together", time_text(breakdown.together_ms)});
    row.push_back(note);
  }
  return table;
}

Table rehearsal_table(const SavedResults& results, const std::string& group_label) {
  const CaseLabels labels = labels_of(results);
  Table table{.caption = phase_caption(results, labels, group_label)};
  for (const SavedResult& saved : results) {
    TableRow& row = table.rows.emplace_back(labels.cells(saved.c()));
    append_cells(row, rehearsal_cells(*saved.result));
  }
  return table;
}

// Gives a point for each algorithm and rank count, at the largest error among its cases. A
// logarithmic axis has no place for 0, or for an error that is not finite.
std::vector<ChartPoint> error_points(const SavedResults& results, const CaseLabels& labels,
                                     Quantity quantity) {
  std::map<std::pair<std::string, int>, ChartPoint> worst;
  for (const SavedResult& saved : results) {
    const Case& c = saved.c();
    const double error = largest_error(*saved.result, quantity).value_or(0);
    ChartPoint& point = worst[{c.algorithm, c.ranks}];
    point.algorithm = c.algorithm;
    point.x = c.ranks;
    point.failed |= saved.result->status == Status::fail;
    if (!std::isfinite(error) || error <= point.y) continue;
    point.y = error;
    point.tooltip = text("{}: {}", labels.name(c), error_text(error));
  }
  std::vector<ChartPoint> points;
  for (const auto& [key, point] : worst) {
    if (point.y > 0) points.push_back(point);
  }
  return points;
}

// Cases can share a chart of errors if they round alike and ran on the same rank counts. Otherwise
// a line's slope could be a change of problem. The sets with the most rank counts come first.
std::vector<SavedResults> split_into_comparable_errors(const SavedResults& results) {
  std::map<std::string, std::set<int>> rank_counts;
  for (const SavedResult& saved : results)
    rank_counts[key_on_any_ranks(saved.c())].insert(saved.c().ranks);
  std::vector<SavedResults> sets = split_by(results, [&](const Case& c) {
    return text("{} {} {}", name_of(c.dtype), static_cast<bool>(c.layer),
                join(rank_counts[key_on_any_ranks(c)]));
  });
  std::ranges::stable_sort(sets, std::greater(), [&](const SavedResults& set) {
    return rank_counts[key_on_any_ranks(set.front().c())].size();
  });
  return sets;
}

Chart error_chart(const SavedResults& results, const std::string& group_label) {
  const CaseLabels labels = labels_of(results);
  std::string cases = counted(std::ssize(results), "case");
  if (!labels.shared().empty()) cases += ": " + labels.shared();
  Chart chart{.caption = join_with_dots({cases, group_label}),
              .x_title = "ranks",
              .y_title = "error",
              .y_scale = Chart::Scale::logarithmic};
  const auto add_panel = [&](const char* title, Quantity quantity) {
    std::vector<ChartPoint> points = error_points(results, labels, quantity);
    if (!points.empty()) chart.panels.push_back({.title = title, .points = std::move(points)});
  };
  add_panel("Output", Quantity::output);
  add_panel("Gradients", Quantity::gradients);
  add_panel("LSE", Quantity::lse);
  return chart;
}

}  // namespace

Section throughput_section(const ResultGroups& timed) {
  Section section{
      .title = "Throughput against length",
      .introduction = "Measured, for all ranks together. Only visible pairs and keys count."};
  add_collapsing(section, chart_per_problem(timed, throughput_chart), "chart");
  return section;
}

Section efficiency_section(const ResultGroups& timed) {
  Section section{
      .title = "Efficiency against ranks",
      .introduction = "Speed-up over one rank at the same length, divided by the ranks."};
  add_collapsing(section, chart_per_problem(timed, efficiency_chart), "chart");
  return section;
}

Section breakdown_section(const ResultGroups& timed) {
  DocumentBlocks tables;
  for (const ResultGroup& group : timed) {
    SavedResults results = group.results;
    std::erase_if(results, [](const SavedResult& s) { return !s.result->timing->breakdown; });
    // One rank's time is all compute, so it is shown only if there is nothing else.
    const auto on_one = [](const SavedResult& s) { return s.c().ranks == 1; };
    if (!std::ranges::all_of(results, on_one)) std::erase_if(results, on_one);
    for (const SavedResults& phase : split_by(results, phase_title))
      tables.emplace_back(breakdown_table(phase, group.label));
  }
  Section section{
      .title = "Time breakdown",
      .introduction =
          "Each case was run with only its kernels, with only its transfers, and whole."};
  add_collapsing(section, std::move(tables), "table");
  return section;
}

Section rehearsal_section(const ResultGroups& rehearsed) {
  DocumentBlocks tables;
  for (const ResultGroup& group : rehearsed) {
    for (const SavedResults& phase : split_by(group.results, phase_title))
      tables.emplace_back(rehearsal_table(phase, group.label));
  }
  Section section{.title = "Rehearsals", .introduction = rehearsal_explanation()};
  add_collapsing(section, std::move(tables), "table");
  return section;
}

Section error_section(const ResultGroups& validated) {
  DocumentBlocks charts;
  for (const ResultGroup& group : validated) {
    for (const SavedResults& results : split_into_comparable_errors(group.results)) {
      Chart chart = error_chart(results, group.label);
      if (!chart.panels.empty()) charts.emplace_back(std::move(chart));
    }
  }
  Section section{
      .title = "Error against ranks",
      .introduction =
          "The largest among the cases, against the fp64 reference: relative to the row for the "
          "output and gradients, absolute for the LSE. It should not grow with the ranks."};
  add_collapsing(section, std::move(charts), "chart");
  return section;
}

}  // namespace ringbench
