#include "tool/report/advice/grid.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

Card grid_card(const GridCell& cell, std::optional<ModelPhase> phase) {
  if (cell.best) {
    const Candidate& best = *cell.best;
    Card card{.title = fit_word(best.fit), .tone = fit_tone(best.fit)};
    if (const auto speed = speed_of(best, phase)) {
      card.figure = speed_text(best, phase);
      if (speed->source != TimeSource::modelled)
        card.figure += text(", {}", name_of(speed->source));
    }
    card.detail = short_layout_text(best);
    return card;
  }
  if (!cell.closest) return {.title = "No layout", .tone = Tone::faint};
  const char* what = cell.closest->job_memory ? "needs" : "attention alone needs";
  return {.title = fit_word(Fit::no),
          .tone = fit_tone(Fit::no),
          .detail = text("{} {} a GPU", what, bytes_text(*shown_bytes(*cell.closest)))};
}

std::string grid_introduction(const std::vector<GridCell>& cells) {
  const auto any_best_is = [&](Fit fit) {
    return std::ranges::any_of(
        cells, [&](const GridCell& cell) { return cell.best && cell.best->fit == fit; });
  };
  std::string words =
      "The best layout for each, with the same options. Sizes of 1 are left out. A figure is "
      "modelled unless it says otherwise.";
  if (any_best_is(Fit::tight)) words += text(" {}", kTightExplanation);
  if (any_best_is(Fit::unknown))
    words += " Where the fit is unknown, the whole job was not checked against a GPU's memory.";
  if (std::ranges::any_of(cells, [](const GridCell& cell) { return !cell.best && !cell.closest; }))
    words +=
        " A cell without a layout is ruled out by something other than memory. Run advise with its "
        "GPU count and length to see why.";
  return words;
}

}  // namespace

Section grid_section(const Recommendations& recommendations, const std::vector<GridCell>& cells) {
  if (cells.empty()) return {};
  std::set<int64_t> gpu_counts;
  std::map<int64_t, std::map<int64_t, Card>> cards;  // [length][GPU count]
  for (const GridCell& cell : cells) {
    gpu_counts.insert(cell.gpus);
    cards[cell.length][cell.gpus] = grid_card(cell, recommendations.front().phase);
  }
  std::string introduction = grid_introduction(cells);
  if (cells.size() == recommendations.size()) {
    introduction += " Every cell was asked for.";
  } else {
    for (const Recommendation& asked : recommendations)
      cards[asked.max_length][asked.gpu_count].mark = "asked for";
  }

  CardGrid grid;
  for (const int64_t gpus : gpu_counts) grid.columns.push_back(counted(gpus, "GPU"));
  for (auto& [length, cards_of_length] : cards) {
    CardRow& row = grid.rows.emplace_back(CardRow{.heading = abbreviated(length) + " tokens"});
    for (const int64_t gpus : gpu_counts) row.cards.push_back(std::move(cards_of_length[gpus]));
  }
  return {.title = "Lengths and GPU counts",
          .introduction = std::move(introduction),
          .blocks = {std::move(grid)}};
}

}  // namespace ringbench
