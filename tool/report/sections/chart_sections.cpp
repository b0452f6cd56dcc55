// Throughput, efficiency, the breakdown, rehearsals and error.
#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "tool/base/text.hpp"
#include "tool/formats/results/case_key.hpp"
#include "tool/problem/names.hpp"
#include "tool/report/rehearsal_parts.hpp"
#include "tool/report/sections/sections.hpp"

namespace ringbench {
namespace {

constexpr size_t kMostFiguresShown = 4;

// SavedResults with equal keys, in the order in which the keys first appear.
std::vector<SavedResults> split_by(const SavedResults& entries,
                                   const std::function<std::string(const Case&)>& key) {
  std::vector<SavedResults> lots;
  std::map<std::string, size_t> places;
  for (const SavedResult& saved : entries) {
    const auto [place, added] = places.try_emplace(key(saved.c()), lots.size());
    if (added) lots.emplace_back();
    lots[place->second].push_back(saved);
  }
  return lots;
}

// What is left of a case without its length and the way that it is shared out.
std::string problem_key(const Case& given) {
  Case c = given;
  c.algorithm = is_decode(given) ? "decode" : "";
  c.ranks = 0;
  c.ulysses_size = c.ring_seq_size = 0;
  if (c.query_len == c.seq_len) c.query_len = 0;
  c.seq_len = 0;
  for (auto* drawn : {&c.lengths, &c.query_lengths, &c.documents}) std::ranges::fill(*drawn, 0);
  return case_key(c);
}

std::string phase_name(const Case& c) {
  return is_decode(c) ? "Decode" : c.backward ? "Training" : "Prefill";
}

Section with_figures(Section section, std::vector<Content> figures) {
  section.add(std::move(figures), kMostFiguresShown);
  section.more_title = counted(std::ssize(section.more), "more chart");
  return section;
}

// A figure for each problem. `draw` makes one without a caption, or with no panels for none.
std::vector<Content> by_problem(const std::vector<Cohort>& cohorts,
                                Figure (*draw)(const SavedResults&, const CaseLabels&)) {
  std::vector<Content> figures;
  for (const Cohort& cohort : cohorts) {
    for (const SavedResults& problem : split_by(cohort.entries, problem_key)) {
      const CaseLabels labels = labels_for(problem);
      Figure figure = draw(problem, labels);
      figure.caption =
          dotted({phase_name(problem.front().c()) + ": " + labels.shared(), cohort.label});
      if (!figure.panels.empty()) figures.emplace_back(std::move(figure));
    }
  }
  return figures;
}

Point point_of(const SavedResult& saved, int64_t x, double y, std::string tip) {
  return {saved.c().algorithm, x, y, std::move(tip), saved.result->placement.oversubscribed};
}

Figure throughput_figure(const SavedResults& problem, const CaseLabels& labels) {
  const bool decode = is_decode(problem.front().c());
  Figure figure{.x_title = "tokens", .y_title = decode ? "GB/s" : "TFLOP/s"};
  std::map<int, std::vector<Point>> by_ranks;
  for (const SavedResult& saved : problem) {
    const Timing& t = *saved.result->timing;
    const double rate = decode ? t.kv_gb_per_s : t.tflops;
    by_ranks[saved.c().ranks].push_back(
        point_of(saved, saved.c().seq_len, rate,
                 text("{}: {} {}, {}", labels.name(saved.c()), rate_text(rate), figure.y_title,
                      time_text(t.median_ms))));
  }
  for (const auto& [ranks, points] : by_ranks)
    figure.panels.push_back({counted(ranks, "rank"), points});
  return figure;
}

Figure efficiency_figure(const SavedResults& problem, const CaseLabels& labels) {
  std::set<std::pair<int64_t, std::string>> spread;  // over several ranks, at that length
  for (const SavedResult& saved : problem) {
    if (saved.c().ranks > 1 && saved.result->timing->efficiency)
      spread.emplace(saved.c().seq_len, saved.c().algorithm);
  }
  std::map<int64_t, std::vector<Point>> by_length;
  for (const SavedResult& saved : problem) {
    const Case& c = saved.c();
    const Timing& t = *saved.result->timing;
    if (!t.efficiency || !spread.contains({c.seq_len, c.algorithm})) continue;
    Point point = point_of(saved, c.ranks, *t.efficiency,
                           text("{}: {}, where the plan allows {}", labels.name(c),
                                percent_text(t.efficiency), percent_text(t.ceiling)));
    point.ceiling = t.ceiling;
    by_length[c.seq_len].push_back(std::move(point));
  }
  Figure figure{.x_title = "ranks", .y_title = "efficiency", .scale = Figure::kPercent};
  for (const auto& [length, points] : by_length)
    figure.panels.push_back({abbreviated(length) + " tokens", points});
  return figure;
}

// The mean rank's compute, waiting for the busiest, transfers that are not hidden, and the rest.
std::vector<double> shares_of(const Breakdown& b) {
  double mean_ms = b.ranks.empty() ? b.compute_ms : 0;
  for (const Breakdown::OfRank& rank : b.ranks)
    mean_ms += rank.compute_ms / static_cast<double>(b.ranks.size());
  const double beyond_ms = std::max(b.together_ms - b.compute_ms, 0.0);
  const double link_ms = std::min(beyond_ms, b.transfer_ms);
  std::vector<double> shares = {mean_ms, std::max(b.compute_ms - mean_ms, 0.0), link_ms,
                                beyond_ms - link_ms};
  const double whole_ms = shares[0] + shares[1] + beyond_ms;
  for (double& share : shares) share = whole_ms > 0 ? share / whole_ms : 0;
  return shares;
}

Table breakdown_table(const SavedResults& entries, const std::string& label) {
  const CaseLabels labels = labels_for(entries);
  Table table{.caption = dotted({phase_name(entries.front().c()) + ": " + labels.shared(), label}),
              .parts = {"compute", "imbalance", "exposed transfers", "other"}};
  for (const SavedResult& saved : entries) {
    const Breakdown& b = *saved.result->timing->breakdown;
    std::vector<Cell>& cells = table.rows.emplace_back(labels.cells(saved.c()));
    table.bar_column = cells.size();
    cells.insert(cells.end(),
                 {{"bound by", std::string(name_of(b.bound))},
                  {"compute alone", time_text(b.compute_ms)},
                  {"transfers alone", saved.c().ranks > 1 ? time_text(b.transfer_ms) : ""},
                  {"together", time_text(b.together_ms)},
                  {"note", saved.result->placement.oversubscribed ? "shared" : "", Tone::faint}});
    table.bars.push_back(shares_of(b));
  }
  return table;
}

Table rehearsal_table(const SavedResults& entries, const std::string& label) {
  const CaseLabels labels = labels_for(entries);
  Table table{.caption = dotted({phase_name(entries.front().c()) + ": " + labels.shared(), label})};
  for (const SavedResult& saved : entries) {
    std::vector<Cell>& cells = table.rows.emplace_back(labels.cells(saved.c()));
    for (Cell& cell : rehearsal_cells(*saved.result)) cells.push_back(std::move(cell));
  }
  return table;
}

// Of each algorithm and rank count, the case with the largest error. One that is not finite has no
// place on the axis, nor has 0.
std::vector<Point> error_points(const SavedResults& entries, const CaseLabels& labels,
                                Quantity quantity) {
  std::map<std::pair<std::string, int>, Point> worst;
  for (const SavedResult& saved : entries) {
    const double error = largest_error(*saved.result, quantity).value_or(0);
    Point& point = worst[{saved.c().algorithm, saved.c().ranks}];
    point.failed |= saved.result->status == Status::fail;
    if (!std::isfinite(error) || error <= point.y) continue;
    point = {saved.c().algorithm,
             saved.c().ranks,
             error,
             text("{}: {}", labels.name(saved.c()), error_text(error)),
             false,
             point.failed};
  }
  std::vector<Point> points;
  for (const auto& [place, point] : worst) {
    if (point.y > 0) points.push_back(point);
  }
  return points;
}

// Cases whose errors can be set against the ranks together: they round alike, and ran on the same
// rank counts, so that a line's slope is not a change of problem. The most rank counts come first.
std::vector<SavedResults> comparable_errors(const SavedResults& entries) {
  const auto problem = [](Case c) {
    c.algorithm.clear();
    c.ranks = 0;
    c.ulysses_size = 0;
    return case_key(c);
  };
  std::map<std::string, std::set<int>> ranks;
  for (const SavedResult& saved : entries) ranks[problem(saved.c())].insert(saved.c().ranks);
  std::vector<SavedResults> lots = split_by(entries, [&](const Case& c) {
    return text("{} {} {}", name_of(c.dtype), !c.layer, join(ranks[problem(c)]));
  });
  std::ranges::stable_sort(lots, std::greater(), [&](const SavedResults& lot) {
    return ranks[problem(lot.front().c())].size();
  });
  return lots;
}

Figure error_figure(const SavedResults& entries, const std::string& label) {
  const CaseLabels labels = labels_for(entries);
  const std::string cases = counted(std::ssize(entries), "case");
  Figure figure{dotted({labels.shared().empty() ? cases : cases + ": " + labels.shared(), label}),
                "ranks", "error", Figure::kLogarithmic};
  for (const auto& [quantity, title] :
       {std::pair(Quantity::output, "Output"), std::pair(Quantity::gradients, "Gradients"),
        std::pair(Quantity::lse, "LSE")}) {
    std::vector<Point> points = error_points(entries, labels, quantity);
    if (!points.empty()) figure.panels.push_back({title, std::move(points)});
  }
  return figure;
}

}  // namespace

Section throughput_section(const std::vector<Cohort>& timed) {
  return with_figures({"Throughput against length",
                       "Measured, for all ranks together. Only visible pairs and keys count."},
                      by_problem(timed, throughput_figure));
}

Section efficiency_section(const std::vector<Cohort>& timed) {
  return with_figures({"Efficiency against ranks",
                       "Speed-up over one rank at the same length, divided by the ranks."},
                      by_problem(timed, efficiency_figure));
}

Section breakdown_section(const std::vector<Cohort>& timed) {
  Section section{"Time breakdown",
                  "Each case was run with only its kernels, with only its transfers, and whole."};
  std::vector<Content> tables;
  for (const Cohort& cohort : timed) {
    SavedResults explained = cohort.entries;
    std::erase_if(explained, [](const SavedResult& e) { return !e.result->timing->breakdown; });
    const auto alone = [](const SavedResult& e) { return e.c().ranks == 1; };
    if (!std::ranges::all_of(explained, alone)) std::erase_if(explained, alone);
    for (const SavedResults& phase : split_by(explained, phase_name))
      tables.emplace_back(breakdown_table(phase, cohort.label));
  }
  section.add(std::move(tables), kMostFiguresShown);
  section.more_title = counted(std::ssize(section.more), "more table");
  return section;
}

Section rehearsal_section(const std::vector<Cohort>& rehearsed) {
  Section section{"Rehearsals", rehearsal_method()};
  std::vector<Content> tables;
  for (const Cohort& cohort : rehearsed) {
    for (const SavedResults& phase : split_by(cohort.entries, phase_name))
      tables.emplace_back(rehearsal_table(phase, cohort.label));
  }
  section.add(std::move(tables), kMostFiguresShown);
  section.more_title = counted(std::ssize(section.more), "more table");
  return section;
}

Section error_section(const std::vector<Cohort>& checked) {
  std::vector<Content> figures;
  for (const Cohort& cohort : checked) {
    for (const SavedResults& entries : comparable_errors(cohort.entries)) {
      Figure figure = error_figure(entries, cohort.label);
      if (!figure.panels.empty()) figures.emplace_back(std::move(figure));
    }
  }
  return with_figures(
      {"Error against ranks",
       "The largest among the cases, against the fp64 reference: relative to the row for the "
       "output and gradients, absolute for the LSE. It should not grow with the ranks."},
      std::move(figures));
}

}  // namespace ringbench
