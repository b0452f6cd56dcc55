#include "tool/report/summaries/plan_summary.hpp"

#include <cmath>

#include "tool/base/text.hpp"
#include "tool/report/case_labels.hpp"

namespace ringbench {
namespace {

constexpr int kMostStepRows = 8;
constexpr size_t kMostTurnsDrawn = 64;

using Rows = std::vector<std::vector<Cell>>;

std::string share_text(double share) { return text("{:.1f}%", 100 * share); }

std::string pairs_text(double pairs) {
  return pairs < 1e12 ? grouped(static_cast<int64_t>(pairs)) : text("{:.3e}", pairs);
}

// [first, last) as "3" or "3-5".
std::string range_text(int64_t first, int64_t last) {
  return last - first == 1 ? text("{}", first) : text("{}-{}", first, last - 1);
}

// Empty for none, so that a table without exposed transfers has no column for them.
std::string exposed_text(double bytes) { return bytes > 0 ? bytes_text(bytes) : ""; }

const RankCost& cost_at(const Outline& outline, int rank) { return *outline.ranks[rank].cost; }

std::string ranks_table(const Outline& outline) {
  const double most = outline.ranks[outline.busiest].pairs;
  Rows rows;
  for (const auto& [rank, picture] : outline.shown) {
    const RankOutline& r = outline.ranks[rank];
    const RankCost& cost = cost_at(outline, rank);
    const StepCost total = total_of(cost.steps);
    rows.push_back({{"rank", text("{}", rank)},
                    {"queries", grouped(r.queries)},
                    {"keys", grouped(r.keys)},
                    {"heads", range_text(r.heads.first, r.heads.last)},
                    {"pairs", pairs_text(r.pairs)},
                    {"load", most > 0 ? share_text(r.pairs / most) : ""},
                    {"sent", bytes_text(total.sent_bytes)},
                    {"received", bytes_text(total.received_bytes)},
                    {"memory", bytes_text(cost.memory_bytes)}});
  }
  return table_text(rows);
}

char shade(const std::optional<double>& fraction) {
  if (!fraction) return ' ';
  return *fraction == 0 ? '.' : *fraction == 1 ? '#' : '+';
}

// Side by side, with square cells while there is room for them.
std::string pictures(const Outline& outline) {
  const size_t cell_width = outline.shown.size() <= 5 ? 2 : 1;
  std::vector<std::string> lines(outline.shown.begin()->second.size() + 1);
  for (const auto& [rank, picture] : outline.shown) {
    const std::string heading = text("rank {}", rank);
    const size_t width = std::max(picture.front().size() * cell_width, heading.size());
    lines.front() += text("  {:{}}", heading, width);
    for (size_t row = 0; row < picture.size(); ++row) {
      std::string cells;
      for (const auto& fraction : picture[row]) cells.append(cell_width, shade(fraction));
      lines[row + 1] += text("  {:{}}", cells, width);
    }
  }
  for (std::string& line : lines) line.erase(line.find_last_not_of(' ') + 1);
  return "Queries down, keys across. Of the visible pairs, the rank computes # all, + some, . "
         "none:\n" +
         join(lines, "\n") + "\n";
}

std::string steps_table(const Outline& outline) {
  const std::span steps = cost_at(outline, outline.busiest).steps;
  const int count = static_cast<int>(std::min<int64_t>(outline.steps, kMostStepRows));
  Rows rows;
  for (int row = 0; row < count; ++row) {
    const Shard run = Shard::contiguous(outline.steps, count, row);
    const StepCost total = total_of(steps.subspan(run.begin, run.size()));
    rows.push_back({{"step", range_text(run.begin, run.end)},
                    {"pairs", pairs_text(total.pairs)},
                    {"backward", outline.c.backward ? pairs_text(total.backward_pairs) : ""},
                    {"sent", bytes_text(total.sent_bytes)},
                    {"received", bytes_text(total.received_bytes)},
                    {"exposed", exposed_text(total.exposed_bytes)},
                    {"in use", bytes_text(total.live_bytes)}});
  }
  return text("Steps of the busiest rank, {}:\n", outline.busiest) + table_text(rows);
}

char turn_mark(const StepCost& turn, double busiest_pairs) {
  if (turn.exposed_bytes > 0) return '!';
  if (turn.backward_pairs == 0) return '.';
  const int64_t tenths = std::llround(10 * turn.backward_pairs / busiest_pairs);
  return tenths == 10 ? '#' : static_cast<char>('0' + tenths);
}

// A mark for each turn. Of very many, those in the middle are left out.
std::string turn_marks(const Outline& outline, int rank) {
  std::string marks;
  for (const int64_t index : outline.turns) {
    marks += turn_mark(cost_at(outline, rank).steps[index], outline.busiest_turn_pairs);
  }
  if (marks.size() > kMostTurnsDrawn) {
    marks.replace(kMostTurnsDrawn / 2, marks.size() - kMostTurnsDrawn, " ~ ");
  }
  return text("[{}]", marks);
}

std::string turns_table(const Outline& outline) {
  if (outline.turns.empty()) return "";
  Rows rows;
  for (const auto& [rank, picture] : outline.shown) {
    rows.push_back({{"rank", text("{}", rank)},
                    {"turns", turn_marks(outline, rank)},
                    {"balance", share_text(*outline.ranks[rank].turn_balance)}});
  }
  const std::string heading = text(
      "The backward pass has {} in {} {}, with a balance of {}. A turn's work is # for the "
      "busiest's, a digit for tenths of that, . for none, and ! for none beside a transfer:",
      counted(std::ssize(outline.turns), "turn"), outline.turns.size() == 1 ? "step" : "steps",
      range_text(outline.turns.front(), outline.turns.back() + 1),
      share_text(*outline.turn_balance));
  return wrapped(heading, 0, 0) + "\n" + table_text(rows) + "\n";
}

// Empty if no rank has any.
std::string exposed_line(const Outline& outline) {
  const auto exposed = [&](int rank) {
    const std::optional<RankCost>& cost = outline.ranks[rank].cost;
    return cost ? total_of(cost->steps).exposed_bytes : 0;
  };
  int rank = 0;
  for (int other = 1; other < outline.c.ranks; ++other) {
    if (exposed(other) > exposed(rank)) rank = other;
  }
  if (exposed(rank) == 0) return "";
  std::vector<std::string> steps;
  for (int64_t index = 0; index < outline.steps; ++index) {
    if (cost_at(outline, rank).steps[index].exposed_bytes > 0) steps.push_back(text("{}", index));
  }
  if (std::ssize(steps) > kMostStepRows) {
    const size_t others = steps.size() - (kMostStepRows - 1);
    steps.resize(kMostStepRows - 1);
    steps.push_back(text("{} more", others));
  }
  return text("Rank {} transfers the most with no work beside it: {} in {} {}.\n", rank,
              bytes_text(exposed(rank)), steps.size() == 1 ? "step" : "steps",
              join(steps, ", ", " and "));
}

std::string in_detail(const Outline& outline, const CaseLabels& labels) {
  const std::string title = text("{}, {}", labels.name(outline.c), labels.shared());
  std::string verdict = text("Balance {}, so the efficiency ceiling is {}",
                             share_text(outline.balance), share_text(outline.ceiling));
  if (share_text(outline.ceiling) != share_text(outline.balance)) {
    verdict = text("Balance {}, but ranks repeat each other's work: the efficiency ceiling is {}",
                   share_text(outline.balance), share_text(outline.ceiling));
  }
  std::string page = wrapped(title, 0, 2) + "\n\n";
  page += ranks_table(outline) + "\n";
  page += pictures(outline) + "\n";
  page += steps_table(outline) + "\n";
  page += turns_table(outline);
  page += exposed_line(outline);
  return page + toned(verdict, Tone::strong) + ".\n";
}

std::vector<Cell> comparison_row(const Outline& outline, const CaseLabels& labels) {
  double sent = 0;
  double exposed = 0;
  double memory = 0;
  for (const RankOutline& rank : outline.ranks) {
    if (!rank.cost) continue;
    const StepCost total = total_of(rank.cost->steps);
    sent = std::max(sent, total.sent_bytes);
    exposed = std::max(exposed, total.exposed_bytes);
    memory = std::max(memory, rank.cost->memory_bytes);
  }
  std::vector<Cell> cells = labels.cells(outline.c);
  cells.insert(cells.end(),
               {{"steps", grouped(outline.steps)},
                {"balance", share_text(outline.balance)},
                {"ceiling", share_text(outline.ceiling)},
                {"turns", outline.turn_balance ? share_text(*outline.turn_balance) : ""},
                {"sent", bytes_text(sent)},
                {"exposed", outline.c.backward ? bytes_text(exposed) : ""},
                {"memory", bytes_text(memory)}});
  return cells;
}

std::string compared(const std::vector<Outline>& outlines, const CaseLabels& labels) {
  Rows rows;
  std::string skipped;
  for (const Outline& outline : outlines) {
    if (outline.why_unsupported) {
      skipped +=
          wrapped(text("Skipped {}: {}", labels.name(outline.c), *outline.why_unsupported), 0, 2) +
          "\n";
    } else {
      rows.push_back(comparison_row(outline, labels));
    }
  }
  const bool sampled =
      std::ranges::any_of(outlines, [](const Outline& o) { return o.c.ranks > kMostRanksWalked; });
  const std::string sample =
      sampled ? text(" (of {} sampled, above {} ranks)", kMostRanksShown, kMostRanksWalked) : "";
  return text(
      "{}\n\n{}\n{}Bytes are the most for one rank{}.\n"
      "For ranks, steps and a picture, give one case: --algorithm {}\n",
      wrapped(labels.shared(), 0, 2), table_text(rows), skipped, sample,
      rows.front().front().value);
}

}  // namespace

Document plan_summary(const std::vector<Outline>& outlines) {
  std::vector<const Case*> cases;
  cases.reserve(outlines.size());
  for (const Outline& outline : outlines) cases.push_back(&outline.c);
  const CaseLabels labels(cases);
  return document_of_text(outlines.size() == 1 ? in_detail(outlines.front(), labels)
                                               : compared(outlines, labels));
}

}  // namespace ringbench
