// This builds the section that sets the heuristic's size beside what a sweep measured or what
// `advise` modelled. A recommendation has `advice` if it came from `advise`.
#include <algorithm>
#include <set>

#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"
#include "tool/report/advice/phrases.hpp"
#include "tool/report/advice/saved_advice.hpp"
#include "tool/report/numbers.hpp"
#include "tool/report/result_cells.hpp"
#include "tool/report/sections/sections.hpp"

namespace ringbench {
namespace {

bool is_about_a_cpu(const Recommendation& recommendation) {
  if (recommendation.advice) return recommendation.advice->device == DeviceKind::cpu;
  return recommendation.best && recommendation.best->placement.device == DeviceKind::cpu;
}

// A file needs naming only if others hold recommendations too.
std::string name_if_ambiguous(const ResultFile& source, const ResultFiles& sources) {
  const auto recommends = [](const ResultFile& s) { return !s.report.recommendations.empty(); };
  if (std::ranges::count_if(sources, recommends) > 1) return source.name;
  return "";
}

// "striped on 2 ranks +1"
std::string too_close_text(const std::vector<Result>& close) {
  if (close.empty()) return "";
  std::string words = algorithm_on_ranks(close.front().job.c);
  if (close.size() > 1) words += text(" +{}", close.size() - 1);
  return words;
}

TableRow sweep_recommendation_cells(const Recommendation& recommendation) {
  std::string fastest, time;
  if (recommendation.best) {
    fastest = algorithm_on_ranks(recommendation.best->job.c);
    time = time_text(recommendation.best->timing->median_ms);
  }
  return {{"size", text("{}", recommendation.sequence_parallel_size), Tone::strong},
          {"fastest measured", fastest},
          {"time", time},
          {"too close to call", too_close_text(recommendation.too_close_to_call), Tone::faint}};
}

// The report must have a sweep's recommendation for that phase.
Table sweep_recommendation_table(const Report& report, std::optional<ModelPhase> phase,
                                 const std::string& file_name) {
  std::vector<const Recommendation*> recommendations;
  for (const Recommendation& recommendation : report.recommendations) {
    if (!recommendation.advice && recommendation.phase == phase)
      recommendations.push_back(&recommendation);
  }
  auto [rows, shared] = recommendation_rows(recommendations);
  for (size_t i = 0; i < rows.size(); ++i)
    append_cells(rows[i], sweep_recommendation_cells(*recommendations[i]));

  std::string caption;
  if (phase) caption = text("{}, ", name_of(*phase));
  caption += "sized for " + gpus_text(*recommendations.front());
  if (!shared.empty()) caption += ": " + shared;
  return {.caption = join_with_dots({capitalized(caption), file_name}), .rows = std::move(rows)};
}

Tile fastest_measured_tile(const Recommendation& recommendation, const std::string& file_name) {
  const Result& best = *recommendation.best;
  const Case& c = best.job.c;
  std::vector<std::string> details;
  details.push_back(
      text("{} at {} tokens", time_text(best.timing->median_ms), abbreviated(c.seq_len)));
  details.push_back(ulysses_groups_text(c.ulysses_size));
  if (!recommendation.too_close_to_call.empty())
    details.push_back(text("{} too close to call", recommendation.too_close_to_call.size()));
  details.push_back(file_name);

  Tile tile{.label = "Fastest measured",
            .value = algorithm_on_ranks(c),
            .detail = join_with_dots(details)};
  if (is_about_a_cpu(recommendation)) tile.label += " on this CPU";
  return tile;
}

// The headline is for the longest length. The heuristic is not about decode, so any other phase
// comes first.
bool makes_better_headline(const Recommendation& a, const Recommendation& b) {
  const bool a_decodes = a.phase == ModelPhase::decode;
  const bool b_decodes = b.phase == ModelPhase::decode;
  if (a_decodes != b_decodes) return b_decodes;
  return a.max_length > b.max_length;
}

}  // namespace

std::vector<Tile> recommendation_tiles(const ResultFiles& sources) {
  const Recommendation* headline = nullptr;
  std::string file_name;
  for (const ResultFile& source : sources) {
    for (const Recommendation& recommendation : source.report.recommendations) {
      if (headline != nullptr && !makes_better_headline(recommendation, *headline)) continue;
      headline = &recommendation;
      file_name = name_if_ambiguous(source, sources);
    }
  }
  if (headline == nullptr) return {};
  std::vector<Tile> tiles;
  if (headline->advice && counted_whole_job(*headline->advice)) {
    const std::optional<Candidate>& best = headline->advice->best;
    tiles.push_back({.label = "Sequence-parallel size",
                     .value = best ? text("{}", best->ranks) : "None",
                     .detail = "the best for " + gpus_and_tokens_text(*headline)});
    add_saved_advice_tiles(tiles, *headline->advice, file_name);
    return tiles;
  }
  tiles.push_back({.label = "Sequence-parallel size",
                   .value = text("{}", headline->sequence_parallel_size),
                   .detail = "the heuristic's, for " + gpus_and_tokens_text(*headline)});
  if (headline->best) {
    tiles.push_back(fastest_measured_tile(*headline, file_name));
  } else if (headline->advice) {
    add_saved_advice_tiles(tiles, *headline->advice, file_name);
    if (heuristic_cannot_run(*headline)) {
      tiles.front().value += " cannot run";
      tiles.front().tone = Tone::bad;
    }
  }
  return tiles;
}

Section recommendation_section(const ResultFiles& sources) {
  Section section{.title = "Recommendation", .collapsed_title = "The other candidates"};
  bool any_about_a_cpu = false;
  for (const ResultFile& source : sources) {
    const std::string file_name = name_if_ambiguous(source, sources);
    std::set<std::optional<ModelPhase>> phases_seen;  // A sweep has one table for each phase.
    for (const Recommendation& recommendation : source.report.recommendations) {
      any_about_a_cpu |= is_about_a_cpu(recommendation);
      if (recommendation.advice) {
        add_saved_advice(section, recommendation, file_name);
      } else if (phases_seen.insert(recommendation.phase).second) {
        section.introduction = "A sweep's size is the power-of-two heuristic's. ";
        section.blocks.emplace_back(
            sweep_recommendation_table(source.report, recommendation.phase, file_name));
      }
    }
  }
  if (any_about_a_cpu) section.introduction += "What is fastest on a CPU says nothing about GPUs.";
  return section;
}

}  // namespace ringbench
