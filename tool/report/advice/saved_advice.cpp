#include "tool/report/advice/saved_advice.hpp"

#include <set>

#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"
#include "tool/report/advice/answer.hpp"
#include "tool/report/advice/attention_words.hpp"
#include "tool/report/advice/columns.hpp"
#include "tool/report/advice/memory.hpp"
#include "tool/report/advice/question.hpp"
#include "tool/report/advice/settings.hpp"
#include "tool/report/advice/tiles.hpp"
#include "tool/report/numbers.hpp"
#include "tool/report/result_labels.hpp"

namespace ringbench {
namespace {

std::string named_model_text(const Advice& advice) {
  const Model& model = advice.model;
  std::string shape = model_shape_text(model);
  if (const std::string masks = layer_masks_text(model); !masks.empty()) shape += ", " + masks;
  for (const std::string& phrase : keys_and_queries_phrases(advice)) shape += ", " + phrase;
  if (model.name.empty()) return shape;
  return text("{} ({})", model.name, shape);
}

Callout advice_request_callout(const Recommendation& recommendation, const std::string& file_name) {
  const Advice& advice = *recommendation.advice;
  std::string tensor_parallel;
  if (advice.tensor_parallel > 1)
    tensor_parallel = text("tensor-parallel {}", advice.tensor_parallel);
  return {
      .tone = Tone::strong,
      .title = "For " + gpus_and_tokens_text(recommendation),
      .words = join_with_dots({std::string(name_of(recommendation.phase)), named_model_text(advice),
                               advice.hardware, tensor_parallel, advice.framework, file_name})};
}

TableRow saved_memory_cells(const Candidate& candidate) {
  std::string attention, job, fit;
  if (candidate.job_memory) {
    job = bytes_text(candidate.job_memory->total());
    fit = name_of(candidate.fit);
  } else if (candidate.memory) {
    attention = bytes_text(candidate.memory->total());
  }
  return {{"attention's memory", attention}, {"the job's memory", job}, {"fit", fit}};
}

// An older file's candidates all have the tensor-parallel size that its heading gives.
ParallelSizeColumns saved_size_columns(const CandidateList& candidates, const Advice& advice) {
  return ParallelSizeColumns(predates_whole_jobs(advice) ? CandidateList() : candidates);
}

Table saved_candidate_table(std::string caption, const CandidateList& candidates,
                            const Recommendation& recommendation) {
  Table table{.caption = std::move(caption)};
  const ParallelSizeColumns sizes = saved_size_columns(candidates, *recommendation.advice);
  for (const Candidate* candidate : candidates) {
    TableRow& row = table.rows.emplace_back();
    row.push_back({"algorithm", candidate->algorithm});
    row.push_back({"ranks", text("{}", candidate->ranks)});
    row.push_back({"options", ulysses_groups_text(candidate->ulysses_size)});
    append_cells(row, sizes.cells(*candidate));
    append_cells(row, job_speed_cells(*candidate, recommendation.phase));
    row.push_back({"a layer", time_text(candidate->predicted_ms)});
    row.push_back({"efficiency", saved_share_text(candidate->efficiency)});
    append_cells(row, saved_memory_cells(*candidate));
    row.push_back({"bound by", std::string(name_of(candidate->bound))});
    if (is_best(*candidate, *recommendation.advice)) {
      row.front().value += " (best)";
      for (Cell& cell : row) cell.tone = Tone::strong;
    }
    row.push_back({"a layer is", std::string(time_source_text(*candidate)), Tone::faint});
    row.push_back({"kernel", candidate->kernel, Tone::faint});
    row.push_back({"ruled out because", candidate->reason});
  }
  return table;
}

// The best and the fastest at each size are shown, and the other candidates are collapsed.
void add_candidate_tables(Section& section, const Recommendation& recommendation) {
  const Advice& advice = *recommendation.advice;
  CandidateList fastest, others, ruled_out;
  std::set<int> sizes_seen;
  bool any_tight = false;
  for (const Candidate& candidate : advice.candidates) {
    any_tight |= candidate.fit == Fit::tight;
    if (!candidate.feasible) {
      ruled_out.push_back(&candidate);
      continue;
    }
    const bool is_fastest_at_size = sizes_seen.insert(candidate.ranks).second;  // They are sorted.
    if (is_fastest_at_size || is_best(candidate, advice)) {
      fastest.push_back(&candidate);
    } else {
      others.push_back(&candidate);
    }
  }
  const auto add = [&](DocumentBlocks& blocks, std::string caption, const CandidateList& rows) {
    if (rows.empty()) return;
    Table table = saved_candidate_table(std::move(caption), rows, recommendation);
    const std::string key = saved_size_columns(rows, advice).key();
    blocks.emplace_back(std::move(table));
    if (!key.empty()) blocks.emplace_back(Callout{.tone = Tone::faint, .words = key});
  };
  const std::string request = gpus_and_tokens_text(recommendation);
  add(section.blocks, "The fastest at each size", fastest);
  add(section.collapsed, "The other candidates for " + request, others);
  add(section.collapsed, "Ruled out for " + request, ruled_out);
  if (any_tight && advice.best && advice.best->fit != Fit::tight) {
    section.blocks.emplace_back(
        Callout{.tone = Tone::faint, .words = std::string(kTightExplanation)});
  }
}

// The answer gives the same figures in words, so the chart needs no table.
void add_saved_memory_chart(DocumentBlocks& blocks, const Advice& advice) {
  const Candidate* leading = leading_candidate(advice);
  if (leading == nullptr || !leading->job_memory) return;
  blocks.emplace_back(
      memory_chart("Memory, modelled", {{short_layout_text(*leading), leading}}, advice));
}

}  // namespace

void add_saved_advice(Section& section, const Recommendation& recommendation,
                      const std::string& file_name) {
  const Advice& advice = *recommendation.advice;
  DocumentBlocks& blocks = section.blocks;
  section.is_wide = true;
  blocks.emplace_back(advice_request_callout(recommendation, file_name));
  add_answer(blocks, recommendation);
  add_job_options(blocks, {&recommendation, 1});
  for (const std::string& warning : recommendation.warnings)
    blocks.emplace_back(
        Callout{.tone = Tone::bad, .title = "Warning.", .words = as_sentence(warning)});
  add_saved_memory_chart(blocks, advice);
  add_candidate_tables(section, recommendation);
  add_settings(blocks, advice);
  if (!advice.confirm.empty()) add_confirming_sweep(blocks, recommendation);
  if (!advice.assumptions.empty()) {
    blocks.emplace_back(
        Callout{.tone = Tone::faint, .title = "Assumed", .details = list_of(advice.assumptions)});
  }
}

void add_saved_advice_tiles(std::vector<Tile>& tiles, const Advice& advice,
                            const std::string& file_name) {
  if (advice.best) {
    const Candidate& best = *advice.best;
    std::string time;
    if (best.predicted_ms) time = time_text(best.predicted_ms) + " a layer";
    tiles.push_back({.label = text("Best, {}", name_of(best.source.value_or(TimeSource::modelled))),
                     .value = algorithm_on_ranks(best),
                     .detail = join_with_dots({ulysses_groups_text(best.ulysses_size),
                                               join(other_sizes_above_one(best)), time,
                                               advice.hardware, file_name})});
  }
  if (predates_whole_jobs(advice)) return;
  if (const auto tile = fit_tile(advice)) tiles.push_back(*tile);
}

}  // namespace ringbench
