#include "tool/report/advice/settings.hpp"

#include <algorithm>
#include <map>

#include "tool/base/text.hpp"
#include "tool/report/advice/attention_words.hpp"

namespace ringbench {
namespace {

// Each part but the first is a flag with its value.
Preformatted command_in_parts(const std::string& command) {
  Preformatted block{.is_one_command = true};
  size_t begin = 0;
  while (begin < command.size()) {
    const size_t end = std::min(command.find(" --", begin), command.size());
    block.lines.push_back(command.substr(begin, end - begin));
    begin = end + 1;
  }
  return block;
}

int64_t sweep_ranks_per_node(const Recommendation& recommendation) {
  const Advice& advice = *recommendation.advice;
  // A framework's decode ranks are the tensor-parallel GPUs themselves.
  if (recommendation.phase == ModelPhase::decode && !advice.framework.empty())
    return advice.gpus_per_node;
  return std::max<int64_t>(advice.gpus_per_node / std::max<int64_t>(advice.tensor_parallel, 1), 1);
}

// This maps the lines of each block that has been given to the answer that they were given for.
using GivenSettings = std::map<std::vector<std::string>, std::string>;

void add_settings_not_given(DocumentBlocks& blocks, const Advice& advice,
                            const GivenSettings& given) {
  std::string lead = text("Settings for {}", advice.framework);
  if (!advice.framework_version.empty()) lead += " " + advice.framework_version;
  for (const SettingsBlock& block : advice.settings) {
    Paragraph title{.lead = lead + ":"};
    if (!block.title.empty())
      title = wrapped_paragraph(lead.empty() ? "" : lead + ".", block.title + ":");
    lead.clear();
    const auto earlier = given.find(block.lines);
    if (earlier != given.end()) title.words += text(" as for {}.", earlier->second);
    blocks.emplace_back(std::move(title));
    if (earlier != given.end()) continue;
    blocks.emplace_back(Preformatted{.lines = block.lines,
                                     .is_one_command = block.format == SettingsFormat::flags});
  }
}

}  // namespace

void add_settings(DocumentBlocks& blocks, const Advice& advice) {
  add_settings_not_given(blocks, advice, {});
}

void add_confirming_sweep(DocumentBlocks& blocks, const Recommendation& recommendation) {
  const Advice& advice = *recommendation.advice;
  if (!advice.best) return;
  if (advice.confirm.empty()) {
    blocks.emplace_back(wrapped_paragraph("",
                                          "A sweep cannot confirm it, since it has no case for "
                                          "these layers' sparsity, or their dims in this phase."));
    return;
  }
  const Candidate& best = *advice.best;
  const int64_t per_node = sweep_ranks_per_node(recommendation);
  std::string words = best.job_memory ? "Confirm attention's time" : "Confirm it";
  if (!advice.hardware.empty() && best.ranks > per_node)
    words += text(" under srun or mpirun, with {} a node", counted(per_node, "rank"));
  const std::string local =
      local_layers_sweep_text(advice.model, recommendation.phase.value_or(ModelPhase::train));
  if (best.full_layer_ms && !local.empty()) words += text(" ({})", local);
  blocks.emplace_back(wrapped_paragraph("", words + ":"));
  blocks.emplace_back(command_in_parts(advice.confirm));
}

void add_settings_of_each(DocumentBlocks& blocks, const Recommendations& recommendations,
                          bool all) {
  constexpr size_t kLongestRepeated = 8;
  GivenSettings given;
  for (const Recommendation& recommendation : recommendations) {
    const Advice& advice = *recommendation.advice;
    if (advice.settings.empty()) continue;
    const std::string request = gpus_and_tokens_text(recommendation);
    blocks.emplace_back(BlankLine{});
    blocks.emplace_back(Callout{.tone = Tone::strong, .title = "For " + request});
    add_settings_not_given(blocks, advice, given);
    for (const SettingsBlock& block : advice.settings) {
      if (!all && block.lines.size() > kLongestRepeated) given.try_emplace(block.lines, request);
    }
  }
}

}  // namespace ringbench
