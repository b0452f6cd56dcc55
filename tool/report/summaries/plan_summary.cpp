#include "tool/report/summaries/plan_summary.hpp"

#include <algorithm>
#include <cmath>

#include "tool/base/text.hpp"
#include "tool/report/case_labels.hpp"
#include "tool/report/numbers.hpp"

namespace ringbench {
namespace {

constexpr int kMostStepsListed = 8;

std::string pairs_text(double pairs) {
  if (pairs >= 1e12) return text("{:.3e}", pairs);
  return grouped(static_cast<int64_t>(pairs));
}

// Writes [first, last) as "3" or "3-5".
std::string range_text(int64_t first, int64_t last) {
  if (last - first == 1) return text("{}", first);
  return text("{}-{}", first, last - 1);
}

const char* step_or_steps(size_t count) { return count == 1 ? "step" : "steps"; }

// Every rank that is shown has a cost.
const RankCost& cost_of_rank(const Outline& outline, int rank) { return *outline.ranks[rank].cost; }

// It is empty, which leaves out the column, if the ranks are given all the heads.
std::string own_heads_text(const Outline& outline, const Heads& own) {
  if (outline.ranks.back().own_heads.size() == outline.c.heads) return "";
  if (own.size() == 0) return "none";
  return range_text(own.first, own.last);
}

Table ranks_table(const Outline& outline) {
  const double most_pairs = outline.ranks[outline.busiest].pairs;
  Table table;
  for (const auto& [rank, picture] : outline.shown) {
    const RankOutline& work = outline.ranks[rank];
    const RankCost& cost = cost_of_rank(outline, rank);
    const StepCost total = total_of(cost.steps);
    std::optional<double> load;
    if (most_pairs > 0) load = work.pairs / most_pairs;
    table.rows.push_back({{"rank", text("{}", rank)},
                          {"queries", grouped(work.queries)},
                          {"keys", grouped(work.keys)},
                          {"own heads", own_heads_text(outline, work.own_heads)},
                          {"heads", range_text(work.heads.first, work.heads.last)},
                          {"pairs", pairs_text(work.pairs)},
                          {"load", precise_percent_text(load)},
                          {"sent", bytes_text(total.sent_bytes)},
                          {"received", bytes_text(total.received_bytes)},
                          {"memory", bytes_text(cost.memory_bytes)}});
  }
  return table;
}

// The argument is the fraction of a cell's visible pairs that a rank computes, if any is visible.
char picture_mark(const std::optional<double>& fraction) {
  if (!fraction) return ' ';
  if (*fraction == 0) return '.';
  if (*fraction == 1) return '#';
  return '+';
}

// Draws the ranks' pictures side by side, each under its rank's number.
void add_pictures(Document& summary, const Outline& outline) {
  // A cell looks square if it is two characters wide, but then only this many pictures fit.
  constexpr size_t kMostWidePictures = 5;
  const size_t cell_width = outline.shown.size() <= kMostWidePictures ? 2 : 1;
  std::vector<std::string> lines(outline.shown.begin()->second.size() + 1);
  for (const auto& [rank, picture] : outline.shown) {
    const std::string heading = text("rank {}", rank);
    const size_t width = std::max(picture.front().size() * cell_width, heading.size());
    lines.front() += text("{:{}}  ", heading, width);
    for (size_t row = 0; row < picture.size(); ++row) {
      std::string marks;
      for (const auto& fraction : picture[row]) marks.append(cell_width, picture_mark(fraction));
      lines[row + 1] += text("{:{}}  ", marks, width);
    }
  }
  for (std::string& line : lines) line.erase(line.find_last_not_of(' ') + 1);
  summary.add(Paragraph{.words = "Queries down, keys across. Of the visible pairs, the rank "
                                 "computes # all, + some, . none:"});
  summary.add(Preformatted{std::move(lines)});
}

// If there are many steps, each row is the total of several.
Table steps_table(const Outline& outline) {
  const std::span steps = cost_of_rank(outline, outline.busiest).steps;
  const int row_count = static_cast<int>(std::min<int64_t>(outline.steps, kMostStepsListed));
  Table table{.caption = text("Steps of the busiest rank, {}:", outline.busiest)};
  for (int row = 0; row < row_count; ++row) {
    const Shard run = Shard::contiguous(outline.steps, row_count, row);
    const StepCost total = total_of(steps.subspan(run.begin, run.size()));
    std::string backward_pairs;
    if (outline.c.backward) backward_pairs = pairs_text(total.backward_pairs);
    table.rows.push_back({{"step", range_text(run.begin, run.end)},
                          {"pairs", pairs_text(total.pairs)},
                          {"backward", backward_pairs},
                          {"sent", bytes_text(total.sent_bytes)},
                          {"received", bytes_text(total.received_bytes)},
                          {"exposed", nonzero_bytes_text(total.exposed_bytes)},
                          {"in use", bytes_text(total.live_bytes)}});
  }
  return table;
}

char turn_mark(const StepCost& turn, double busiest_pairs) {
  if (turn.exposed_bytes > 0) return '!';
  if (turn.backward_pairs == 0) return '.';
  const int64_t tenths = std::llround(10 * turn.backward_pairs / busiest_pairs);
  if (tenths == 10) return '#';
  return static_cast<char>('0' + tenths);
}

// Gives a mark for each turn. If there are very many, those in the middle are left out.
std::string turn_marks(const Outline& outline, int rank) {
  constexpr size_t kMostDrawn = 64;
  std::string marks;
  for (const int64_t step : outline.turns)
    marks += turn_mark(cost_of_rank(outline, rank).steps[step], outline.busiest_turn_pairs);
  if (marks.size() > kMostDrawn) marks.replace(kMostDrawn / 2, marks.size() - kMostDrawn, " ~ ");
  return text("[{}]", marks);
}

void add_backward_turns(Document& summary, const Outline& outline) {
  const std::vector<int64_t>& turns = outline.turns;
  if (turns.empty()) return;
  std::string heading =
      text("The backward pass has {} in {} {}, with a balance of {}.",
           counted(std::ssize(turns), "turn"), step_or_steps(turns.size()),
           range_text(turns.front(), turns.back() + 1), precise_percent_text(outline.turn_balance));
  heading +=
      " Each mark is one turn: # is as much work as the busiest rank has, a digit is tenths of "
      "that, . is no work, and ! is a transfer with no work to hide it:";
  Table table{.caption = heading};
  for (const auto& [rank, picture] : outline.shown) {
    table.rows.push_back({{"rank", text("{}", rank)},
                          {"turns", turn_marks(outline, rank)},
                          {"balance", precise_percent_text(outline.ranks[rank].turn_balance)}});
  }
  summary.add(std::move(table));
  summary.add(BlankLine{});
}

// Bytes are exposed if no work runs beside their transfer.
double exposed_bytes_of(const RankOutline& rank) {
  if (!rank.cost) return 0;
  return total_of(rank.cost->steps).exposed_bytes;
}

void add_most_exposed_rank(Document& summary, const Outline& outline) {
  const auto worst = std::ranges::max_element(outline.ranks, {}, exposed_bytes_of);
  const double bytes = exposed_bytes_of(*worst);
  if (bytes == 0) return;
  std::vector<std::string> steps;
  for (int64_t step = 0; step < outline.steps; ++step) {
    if (worst->cost->steps[step].exposed_bytes > 0) steps.push_back(text("{}", step));
  }
  if (std::ssize(steps) > kMostStepsListed) {
    const size_t others = steps.size() - (kMostStepsListed - 1);
    steps.resize(kMostStepsListed - 1);
    steps.push_back(text("{} more", others));
  }
  const std::string where = text("{} {}", step_or_steps(steps.size()), join(steps, ", ", " and "));
  summary.add(
      Paragraph{.words = text("Rank {} transfers the most with no work beside it: {} in {}.",
                              worst - outline.ranks.begin(), bytes_text(bytes), where)});
}

std::string balance_text(const Outline& outline) {
  const std::string balance = precise_percent_text(outline.balance);
  const std::string ceiling = precise_percent_text(outline.ceiling);
  if (ceiling == balance)
    return text("Balance {}, so the efficiency ceiling is {}", balance, ceiling);
  return text("Balance {}, but ranks repeat each other's work: the efficiency ceiling is {}",
              balance, ceiling);
}

Document one_plan_in_detail(const Outline& outline, const CaseLabels& labels) {
  Document summary;
  summary.add(Paragraph{.words = text("{}, {}", labels.name(outline.c), labels.shared()),
                        .wrap = Wrap::hanging});
  summary.add(BlankLine{});
  summary.add(ranks_table(outline));
  summary.add(BlankLine{});
  add_pictures(summary, outline);
  summary.add(BlankLine{});
  summary.add(steps_table(outline));
  summary.add(BlankLine{});
  add_backward_turns(summary, outline);
  add_most_exposed_rank(summary, outline);
  summary.add(Paragraph{.lead = balance_text(outline), .words = "."});
  return summary;
}

TableRow plan_row(const Outline& outline, const CaseLabels& labels) {
  double most_sent = 0;
  double most_exposed = 0;
  double most_memory = 0;
  for (const RankOutline& rank : outline.ranks) {
    if (!rank.cost) continue;
    const StepCost total = total_of(rank.cost->steps);
    most_sent = std::max(most_sent, total.sent_bytes);
    most_exposed = std::max(most_exposed, total.exposed_bytes);
    most_memory = std::max(most_memory, rank.cost->memory_bytes);
  }
  std::string exposed;
  if (outline.c.backward) exposed = bytes_text(most_exposed);

  TableRow row = labels.cells(outline.c);
  row.push_back({"steps", grouped(outline.steps)});
  row.push_back({"balance", precise_percent_text(outline.balance)});
  row.push_back({"ceiling", precise_percent_text(outline.ceiling)});
  row.push_back({"turns", precise_percent_text(outline.turn_balance)});
  row.push_back({"sent", bytes_text(most_sent)});
  row.push_back({"exposed", exposed});
  row.push_back({"memory", bytes_text(most_memory)});
  return row;
}

std::string meaning_of_bytes(const std::vector<Outline>& outlines) {
  std::string words = "Bytes are the most for one rank";
  if (std::ranges::any_of(outlines, [](const Outline& o) { return o.c.ranks > kMostRanksWalked; }))
    words += text(" (of {} sampled, above {} ranks)", kMostRanksShown, kMostRanksWalked);
  return words + ".";
}

Document plans_side_by_side(const std::vector<Outline>& outlines, const CaseLabels& labels) {
  Table table;
  for (const Outline& outline : outlines) {
    if (!outline.why_unsupported) table.rows.push_back(plan_row(outline, labels));
  }
  std::string one_case = "--algorithm " + table.rows.front().front().value;
  const auto has_first_algorithm = [&](const Outline& outline) {
    return outline.c.algorithm == outlines.front().c.algorithm;
  };
  if (std::ranges::all_of(outlines, has_first_algorithm))
    one_case = "one value for each list, and beside --model a --model-layer";

  Document summary;
  summary.add(Paragraph{.words = labels.shared(), .wrap = Wrap::hanging});
  summary.add(BlankLine{});
  summary.add(std::move(table));
  summary.add(BlankLine{});
  for (const Outline& outline : outlines) {
    if (!outline.why_unsupported) continue;
    summary.add(
        Paragraph{.words = text("Skipped {}: {}", labels.name(outline.c), *outline.why_unsupported),
                  .wrap = Wrap::hanging});
  }
  summary.add(Paragraph{.words = meaning_of_bytes(outlines)});
  summary.add(Paragraph{.words = "For ranks, steps and a picture, give one case: " + one_case});
  return summary;
}

}  // namespace

Document plan_summary(const std::vector<Outline>& outlines) {
  std::vector<const Case*> cases;
  cases.reserve(outlines.size());
  for (const Outline& outline : outlines) cases.push_back(&outline.c);
  const CaseLabels labels(cases);
  if (outlines.size() == 1) return one_plan_in_detail(outlines.front(), labels);
  return plans_side_by_side(outlines, labels);
}

}  // namespace ringbench
