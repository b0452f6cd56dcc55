// The heuristic's size, beside what a sweep measured or `advise` modelled.
#include <algorithm>
#include <cctype>
#include <set>

#include "tool/base/text.hpp"
#include "tool/report/sections/sections.hpp"

namespace ringbench {
namespace {

std::string sentence(std::string words) {
  if (words.empty()) return words;
  words.front() = static_cast<char>(std::toupper(static_cast<unsigned char>(words.front())));
  return words.ends_with('.') ? words : words + ".";
}

// Of a case or a candidate.
template <class Split>
std::string split_name(const Split& split) {
  return text("{} on {}", split.algorithm, counted(split.ranks, "rank"));
}

template <class Split>
std::string groups_phrase(const Split& split) {
  return split.ulysses_size > 0 ? text("groups of {}", split.ulysses_size) : "";
}

std::string request_phrase(const Recommendation& r) {
  return text("{} and {} tokens", counted(r.gpu_count, "GPU"), abbreviated(r.max_length));
}

bool on_cpu(const Recommendation& r) {
  if (r.advice) return r.advice->device == DeviceKind::cpu;
  return r.best && r.best->placement.device == DeviceKind::cpu;
}

std::string close_phrase(const std::vector<Result>& close) {
  if (close.empty()) return "";
  return split_name(close.front().job.c) + (close.size() > 1 ? text(" +{}", close.size() - 1) : "");
}

Table sweep_table(const ResultFile& source, std::optional<ModelPhase> phase, bool name_file) {
  std::vector<const Recommendation*> all;
  std::vector<const Case*> bests;
  for (const Recommendation& r : source.report.recommendations) {
    if (r.advice || r.phase != phase) continue;
    all.push_back(&r);
    if (r.best) bests.push_back(&r.best->job.c);
  }
  const CaseLabels labels(bests);
  std::string caption = text("{}sized for {}", phase ? text("{}, ", name_of(phase)) : "",
                             counted(all.front()->gpu_count, "GPU"));
  caption.front() = sentence(caption).front();
  if (!labels.shared().empty()) caption += ": " + labels.shared();
  Table table{dotted({caption, name_file ? source.name : ""})};
  for (const Recommendation* r : all) {
    std::vector<Cell> cells = {{"tokens"}};
    if (!bests.empty()) cells = labels.problem_cells(r->best ? r->best->job.c : *bests.front());
    for (Cell& cell : cells) cell.value = r->best ? cell.value : "";
    cells.front().value = abbreviated(r->max_length);
    cells.insert(cells.end(),
                 {{"size", text("{}", r->sequence_parallel_size), Tone::strong},
                  {"fastest measured", r->best ? split_name(r->best->job.c) : ""},
                  {"time", r->best ? time_text(r->best->timing->median_ms) : ""},
                  {"too close to call", close_phrase(r->too_close_to_call), Tone::faint}});
    table.rows.push_back(std::move(cells));
  }
  return table;
}

std::string model_phrase(const Model& m) {
  std::string shape =
      text("{}:{} heads of {}, {}", m.heads, m.kv_heads, m.head_dim, counted(m.layers, "layer"));
  if (m.window > 0)
    shape += text(", {} with a window of {}", m.sliding_layers, abbreviated(m.window));
  return m.name.empty() ? shape : text("{} ({})", m.name, shape);
}

std::vector<Cell> candidate_row(const Candidate& c, const std::optional<Candidate>& best) {
  const bool is_best = best && best->algorithm == c.algorithm && best->ranks == c.ranks &&
                       best->ulysses_size == c.ulysses_size;
  const Tone tone = is_best ? Tone::strong : Tone::plain;
  return {{"algorithm", c.algorithm + (is_best ? " (best)" : ""), tone},
          {"ranks", text("{}", c.ranks), tone},
          {"options", groups_phrase(c), tone},
          {"a layer", time_text(c.predicted_ms), tone},
          {"efficiency", percent_text(c.efficiency), tone},
          {"attention's memory", c.memory ? bytes_text(c.memory->total()) : "", tone},
          {"bound by", std::string(name_of(c.bound)), tone},
          {"time is", std::string(c.predicted_ms && !c.source ? "modelled" : name_of(c.source)),
           Tone::faint},
          {"kernel", c.kernel, Tone::faint},
          {"ruled out because", c.reason}};
}

// The fastest way at each size is shown, and the other candidates on request.
void add_candidates(Section& section, const Recommendation& r) {
  const Advice& advice = *r.advice;
  Table leaders{"The fastest at each size"};
  Table others{"The other candidates for " + request_phrase(r)};
  Table ruled_out{"Ruled out for " + request_phrase(r)};
  std::set<int> sizes;
  for (const Candidate& c : advice.candidates) {
    std::vector<Cell> row = candidate_row(c, advice.best);
    const bool leads =
        c.feasible && (sizes.insert(c.ranks).second || row.front().tone == Tone::strong);
    (leads ? leaders : c.feasible ? others : ruled_out).rows.push_back(std::move(row));
  }
  if (!leaders.rows.empty()) section.blocks.emplace_back(std::move(leaders));
  if (!others.rows.empty()) section.more.emplace_back(std::move(others));
  if (!ruled_out.rows.empty()) section.more.emplace_back(std::move(ruled_out));
}

void add_advice(Section& section, const Recommendation& r, const std::string& file) {
  const Advice& advice = *r.advice;
  const std::string setting =
      dotted({std::string(name_of(r.phase)), model_phrase(advice.model), advice.hardware,
              advice.tensor_parallel > 1 ? text("tensor-parallel {}", advice.tensor_parallel) : "",
              advice.framework, file});
  auto& blocks = section.blocks;
  blocks.emplace_back(Callout{Tone::strong, text("For {}", request_phrase(r)), setting});
  blocks.emplace_back(Callout{
      Tone::plain, text("The heuristic's size is {}.", r.sequence_parallel_size), sentence(r.why)});
  blocks.emplace_back(
      Callout{Tone::plain,
              advice.best ? text("Best is {}.", split_name(*advice.best)) : "There is no best.",
              sentence(advice.why) + " " + sentence(advice.against_heuristic)});
  for (const std::string& warning : r.warnings)
    blocks.emplace_back(Callout{Tone::bad, "Warning.", sentence(warning)});
  add_candidates(section, r);
  if (!advice.settings.empty())
    blocks.emplace_back(Callout{.lead = "Settings", .code = advice.settings});
  if (!advice.confirm.empty())
    blocks.emplace_back(Callout{.lead = "To measure it", .code = {advice.confirm}});
  if (!advice.assumptions.empty())
    blocks.emplace_back(Callout{Tone::faint, "Assumed", "", advice.assumptions});
}

Tile best_tile(const Recommendation& r, const std::string& file) {
  if (r.best) {
    const Case& c = r.best->job.c;
    const size_t close = r.too_close_to_call.size();
    return {on_cpu(r) ? "Fastest measured on this CPU" : "Fastest measured", split_name(c),
            dotted({text("{} at {} tokens", time_text(r.best->timing->median_ms),
                         abbreviated(c.seq_len)),
                    groups_phrase(c), close > 0 ? text("{} too close to call", close) : "", file})};
  }
  const Candidate& c = *r.advice->best;
  return {text("Best, {}", name_of(c.source.value_or(TimeSource::modelled))), split_name(c),
          dotted({groups_phrase(c), c.predicted_ms ? time_text(c.predicted_ms) + " a layer" : "",
                  r.advice->hardware, file})};
}

int64_t advisers(const ResultFiles& sources) {
  return std::ranges::count_if(
      sources, [](const ResultFile& s) { return !s.report.recommendations.empty(); });
}

}  // namespace

// Of the longest length, in the phase that the heuristic is about if there is one.
std::vector<Tile> recommendation_tiles(const ResultFiles& sources) {
  const auto weight = [](const Recommendation& r) {
    return std::pair(r.phase != ModelPhase::decode, r.max_length);
  };
  const Recommendation* chosen = nullptr;
  std::string file;
  for (const ResultFile& source : sources) {
    for (const Recommendation& r : source.report.recommendations) {
      if (chosen != nullptr && weight(r) <= weight(*chosen)) continue;
      chosen = &r;
      file = advisers(sources) > 1 ? source.name : "";
    }
  }
  if (chosen == nullptr) return {};
  std::vector<Tile> tiles = {{"Sequence-parallel size", text("{}", chosen->sequence_parallel_size),
                              "the heuristic's, for " + request_phrase(*chosen)}};
  if (chosen->best || (chosen->advice && chosen->advice->best))
    tiles.push_back(best_tile(*chosen, file));
  return tiles;
}

Section recommendation_section(const ResultFiles& sources) {
  Section section{"Recommendation", "The size is the power-of-two heuristic's."};
  section.more_title = "The other candidates";
  bool any_cpu = false;
  for (const ResultFile& source : sources) {
    std::set<std::optional<ModelPhase>> phases;
    for (const Recommendation& r : source.report.recommendations) {
      any_cpu |= on_cpu(r);
      if (r.advice) {
        add_advice(section, r, advisers(sources) > 1 ? source.name : "");
      } else if (phases.insert(r.phase).second) {
        section.blocks.emplace_back(sweep_table(source, r.phase, advisers(sources) > 1));
      }
    }
  }
  if (any_cpu) section.method += " A CPU's best is no advice about GPUs.";
  return section;
}

}  // namespace ringbench
