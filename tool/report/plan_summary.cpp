#include "tool/report/plan_summary.hpp"

#include "tool/problem/text.hpp"
#include "tool/report/case_labels.hpp"

namespace ringbench {
namespace {

constexpr int kMostStepRows = 8;

using Rows = std::vector<std::vector<Cell>>;

std::string percent(double share) { return text("{:.1f}%", 100 * share); }

std::string pairs_text(double pairs) {
  return pairs < 1e12 ? grouped(static_cast<int64_t>(pairs)) : text("{:.3e}", pairs);
}

// [first, last) as "3" or "3-5".
std::string range_text(int64_t first, int64_t last) {
  return last - first == 1 ? text("{}", first) : text("{}-{}", first, last - 1);
}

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
                    {"load", most > 0 ? percent(r.pairs / most) : ""},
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
                    {"in use", bytes_text(total.live_bytes)}});
  }
  return text("Steps of the busiest rank, {}:\n", outline.busiest) + table_text(rows);
}

std::string in_detail(const Outline& outline, const CaseLabels& labels) {
  const std::string title = text("{}, {}", labels.name(outline.c), labels.shared());
  std::string verdict = text("Balance {}, so the efficiency ceiling is {}",
                             percent(outline.balance), percent(outline.ceiling));
  if (percent(outline.ceiling) != percent(outline.balance)) {
    verdict = text("Balance {}, but ranks repeat each other's work: the efficiency ceiling is {}",
                   percent(outline.balance), percent(outline.ceiling));
  }
  return text("{}\n\n{}\n{}\n{}\n{}.\n", wrapped(title, 0, 2), ranks_table(outline),
              pictures(outline), steps_table(outline), toned(verdict, Tone::strong));
}

std::vector<Cell> comparison_row(const Outline& outline, const CaseLabels& labels) {
  double sent = 0;
  double memory = 0;
  for (const RankOutline& rank : outline.ranks) {
    if (!rank.cost) continue;
    sent = std::max(sent, total_of(rank.cost->steps).sent_bytes);
    memory = std::max(memory, rank.cost->memory_bytes);
  }
  std::vector<Cell> cells = labels.cells(outline.c);
  cells.insert(cells.end(), {{"steps", grouped(outline.steps)},
                             {"balance", percent(outline.balance)},
                             {"ceiling", percent(outline.ceiling)},
                             {"sent", bytes_text(sent)},
                             {"memory", bytes_text(memory)}});
  return cells;
}

std::string compared(const std::vector<Outline>& outlines, const CaseLabels& labels) {
  Rows rows;
  std::string skipped;
  for (const Outline& outline : outlines) {
    if (outline.obstacle) {
      skipped +=
          wrapped(text("Skipped {}: {}", labels.name(outline.c), *outline.obstacle), 0, 2) + "\n";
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

std::string plan_summary(const std::vector<Outline>& outlines) {
  std::vector<const Case*> cases;
  cases.reserve(outlines.size());
  for (const Outline& outline : outlines) cases.push_back(&outline.c);
  const CaseLabels labels(cases);
  return outlines.size() == 1 ? in_detail(outlines.front(), labels) : compared(outlines, labels);
}

}  // namespace ringbench
