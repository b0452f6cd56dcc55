// What `advise` prints: the heuristic, the best candidate, and then the rest.
#include <algorithm>
#include <cmath>
#include <set>

#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"
#include "tool/report/document/table.hpp"
#include "tool/report/result_cells.hpp"
#include "tool/report/summaries/summaries.hpp"

namespace ringbench {
namespace {

constexpr size_t kMostRows = 10;
constexpr size_t kMostReasons = 4;

using Candidates = std::vector<const Candidate*>;

std::string line(std::string_view words, size_t indent = 0) {
  return std::string(indent, ' ') + wrapped(words, indent, indent + 2) + "\n";
}

// A name from a file, with its control characters escaped.
std::string escaped_name(std::string_view name) {
  const std::string quoted = quote(name);
  return quoted.substr(1, quoted.size() - 2);
}

std::string algorithm_text(const Candidate& c) {
  if (c.ranks == 1) return "unsharded";
  if (c.ulysses_size == 0) return c.algorithm;
  return text("{} {}x{}", c.algorithm, c.ulysses_size, c.ranks / c.ulysses_size);
}

std::string efficiency_text(const Candidate& c) {
  return c.efficiency ? text("{:.0f}%", 100 * *c.efficiency) : "";
}

std::string confirmation_text(const Advice& advice, ModelPhase phase) {
  if (advice.confirm.empty())
    return "A sweep cannot confirm it, since its kernels take dims up to 256.\n";
  const Candidate& best = *advice.best;
  // A framework's decode ranks are the tensor-parallel GPUs themselves.
  const int64_t stride =
      phase == ModelPhase::decode && !advice.framework.empty() ? 1 : advice.tensor_parallel;
  const int64_t per_node = std::max<int64_t>(advice.gpus_per_node / stride, 1);
  std::string how;
  if (!advice.hardware.empty() && best.ranks > per_node)
    how += text(" under srun or mpirun, with {} a node", counted(per_node, "rank"));
  if (best.full_layer_ms && best.sliding_layer_ms) {
    how +=
        text(" (for the sliding layers, {} {})",
             phase == ModelPhase::decode ? "use --seq-len" : "add --window", advice.model.window);
  }
  return text("Confirm it{}:\n  {}\n", how, advice.confirm);
}

std::string answer_text(const Advice& advice, ModelPhase phase) {
  if (!advice.best)
    return line(text("{} {}.", toned("No size can be advised:", Tone::bad), advice.why));
  const Candidate& best = *advice.best;
  std::string lines =
      line(text("{} {} a layer{}, {} a GPU ({}).",
                toned(text("Best for {}: size {}, {}.",
                           phase == ModelPhase::train ? "training" : name_of(phase), best.ranks,
                           algorithm_text(best)),
                      Tone::strong),
                time_text(best.predicted_ms),
                best.efficiency ? text(", {} efficient", efficiency_text(best)) : "",
                bytes_text(best.memory->total()), name_of(best.source)));
  lines += line(text("Why: {}.", advice.why));
  if (!advice.against_heuristic.empty())
    lines += line(text("The two differ: {}.", advice.against_heuristic));
  if (advice.device == DeviceKind::cpu)
    lines += "These are a CPU's figures, and no advice about GPUs.\n";
  if (!advice.settings.empty()) {
    const bool flags = advice.settings.front().starts_with("--");
    lines += text("Settings for {}:\n  {}\n", advice.framework,
                  join(advice.settings, flags ? " " : "\n  "));
  }
  return lines + confirmation_text(advice, phase);
}

std::string setting_text(const Advice& advice) {
  const Model& m = advice.model;
  std::string words =
      text("{}{}:{} heads of {}, {}", m.name.empty() ? "" : escaped_name(m.name) + ": ", m.heads,
           m.kv_heads, m.head_dim, counted(m.layers, "layer"));
  if (m.sliding_layers > 0)
    words += text(" ({} with a window of {})", m.sliding_layers, grouped(m.window));
  if (m.other_layers > 0) words += text(" ({} without attention)", m.other_layers);
  if (advice.tensor_parallel > 1) words += text(", tensor-parallel {}", advice.tensor_parallel);
  if (!advice.hardware.empty())
    words += text(", on {}, {} a node", escaped_name(advice.hardware), advice.gpus_per_node);
  return line(words + ".") + (advice.assumptions.empty()
                                  ? ""
                                  : line(text("Assumed: {}.", join(advice.assumptions, "; "))));
}

// The fastest of each size and the best's rivals, from the best's size outwards while there is
// room.
Candidates rows_to_show(const Advice& advice, Candidates feasible) {
  std::vector<std::pair<double, const Candidate*>> wanted;
  std::map<int, int> seen;
  for (const Candidate* c : feasible) {
    const int place = seen[c->ranks]++;
    const double distance = std::abs(std::log2(static_cast<double>(c->ranks) / advice.best->ranks));
    wanted.emplace_back(place == 0 ? distance : place + 100 * distance, c);
  }
  std::ranges::sort(wanted);
  for (size_t i = kMostRows; i < wanted.size(); ++i) std::erase(feasible, wanted[i].second);
  return feasible;
}

std::string ranking_text(const Advice& advice, const Candidates& shown) {
  std::vector<std::vector<Cell>> rows;
  for (const Candidate* c : shown) {
    const Candidate& best = *advice.best;
    const bool is_best = std::tie(c->algorithm, c->ranks, c->ulysses_size) ==
                         std::tie(best.algorithm, best.ranks, best.ulysses_size);
    const bool mixed = c->full_layer_ms && c->sliding_layer_ms;
    rows.push_back({{"size", text("{}", c->ranks)},
                    {"algorithm", algorithm_text(*c), is_best ? Tone::good : Tone::plain},
                    {"a layer", time_text(c->predicted_ms)},
                    {"full", mixed ? time_text(c->full_layer_ms) : ""},
                    {"sliding", mixed ? time_text(c->sliding_layer_ms) : ""},
                    {"efficiency", efficiency_text(*c)},
                    {"memory", bytes_text(c->memory->total())},
                    {"bound by", std::string(name_of(c->bound))},
                    {"time is", std::string(name_of(c->source))},
                    {"", is_best ? "best" : "", Tone::good}});
  }
  return table_text(rows);
}

std::string kernels_text(const Candidates& shown, ModelPhase phase) {
  std::set<std::string> kernels;
  for (const Candidate* c : shown)
    kernels.insert(text("{} for {}", name_of(c->source), escaped_name(c->kernel)));
  return line(text("Times are of one attention layer{}: {}.",
                   phase == ModelPhase::train    ? ", forward and backward"
                   : phase == ModelPhase::decode ? ", for one token"
                                                 : "",
                   join(kernels, "; ")));
}

// "ring, striped at 2, 4; ulysses at 16"
std::string names_text(const Candidates& group) {
  std::map<std::string, std::set<int>> sizes;
  for (const Candidate* c : group) {
    sizes[c->ranks == 1 && c->memory ? "unsharded" : c->algorithm].insert(c->ranks);
  }
  std::map<std::set<int>, std::vector<std::string>> names;
  for (const auto& [name, at] : sizes) names[at].push_back(name);
  std::vector<std::string> parts;
  parts.reserve(names.size());
  for (const auto& [at, list] : names) {
    parts.push_back(
        list.front() == "unsharded" && list.size() == 1
            ? list.front()
            : text("{} at {}", join(list),
                   at.size() > 3 ? text("{} to {}", *at.begin(), *at.rbegin()) : join(at)));
  }
  return join(parts, "; ");
}

std::string ruled_out_text(const Advice& advice, const Candidates& ruled_out, bool all) {
  std::vector<std::pair<std::string, Candidates>> groups;
  for (const Candidate* c : ruled_out) {
    const bool too_large = c->memory && advice.memory_bytes > 0 &&
                           c->memory->total() > advice.memory_bytes - advice.reserved_bytes;
    const std::string reason = too_large && !all ? "too little memory" : c->reason;
    auto group = std::ranges::find(groups, reason, [](const auto& g) { return g.first; });
    if (all || group == groups.end()) group = groups.insert(groups.end(), {reason, {}});
    group->second.push_back(c);
  }
  std::string lines = groups.empty() ? "" : "Ruled out:\n";
  for (size_t i = 0; i < groups.size() && (all || i < kMostReasons); ++i) {
    const Candidate& first = *groups[i].second.front();
    const std::string names =
        all ? text("{} at {}", first.ranks == 1 ? first.algorithm : algorithm_text(first),
                   first.ranks)
            : names_text(groups[i].second);
    lines += line(text("{}: {}.", names, groups[i].first), 2);
  }
  return lines;
}

std::string memory_text(const Advice& advice, ModelPhase phase) {
  if (!advice.best) return "";
  const MemoryUse& memory = *advice.best->memory;
  std::string words = text(
      "Memory is attention's only, and modelled: {} for one layer's tensors, {} for its buffers",
      bytes_text(memory.tensors), bytes_text(memory.buffers));
  if (memory.other_layers > 0) {
    words +=
        text(", {} for the other layers' {}", bytes_text(memory.other_layers),
             phase == ModelPhase::train ? "saved tensors (none with --recompute)" : "KV cache");
  }
  if (advice.memory_bytes == 0) return line(words + ".");
  return line(words +
              text(". Of a GPU's {}, {} is set aside for weights and the rest (--reserved-memory).",
                   bytes_text(advice.memory_bytes),
                   advice.reserved_bytes > 0 ? bytes_text(advice.reserved_bytes) : "nothing"));
}

}  // namespace

Document advice_summary(const Recommendation& recommendation, bool all) {
  const Advice& advice = *recommendation.advice;
  Candidates feasible;
  Candidates ruled_out;
  for (const Candidate& c : advice.candidates) {
    const bool repeats = !c.same_as.empty() && (c.ranks == 1 || c.source != TimeSource::measured);
    if (!repeats) (c.feasible ? feasible : ruled_out).push_back(&c);
  }
  const Candidates shown = all || !advice.best ? feasible : rows_to_show(advice, feasible);
  const ModelPhase phase = *recommendation.phase;
  const std::string headline = text(
      "{} for {} and {}, by the power-of-two heuristic\n{}",
      toned(text("Sequence-parallel size {}", recommendation.sequence_parallel_size), Tone::strong),
      counted(recommendation.gpu_count, "GPU"), counted(recommendation.max_length, "token"),
      line(text("Why: {}.", recommendation.why)));
  const bool whole = all || (shown.size() == feasible.size() && ruled_out.empty());
  return document_of_text(text(
      "{}\n{}\n{}{}{}{}{}{}", headline, answer_text(advice, phase), setting_text(advice),
      advice.best ? kernels_text(shown, phase) : "", advice.best ? ranking_text(advice, shown) : "",
      ruled_out_text(advice, ruled_out, all), memory_text(advice, phase),
      whole
          ? ""
          : text("--all lists each of the {} candidates.\n", feasible.size() + ruled_out.size())));
}

}  // namespace ringbench
