#include "tool/cli/flag_help.hpp"

#include <array>

#include "tool/cli/algorithm_options.hpp"
#include "tool/cli/flag_names.hpp"
#include "tool/problem/dtypes.hpp"

namespace ringbench {
namespace {

// A flag may mean something narrower to one command, or have another default. Where a text is
// empty, the flag keeps its own.
struct HelpForCommand {
  std::string_view flag;
  Commands command;
  std::string_view help;
  std::string_view by_default;
};

// clang-format off
constexpr auto kHelpForCommands = std::to_array<HelpForCommand>({
  {.flag = "ranks", .command = kValidate,
   .by_default = "4, or the GPU count if there are several"},
  {.flag = "seq-len", .command = kValidate,
   .by_default = "301, or 384 with --impl"},

  {.flag = "ranks", .command = kSweep,
   .by_default = "1, 2, 4 and on, up to the GPUs or at most 8 cores"},
  {.flag = "seq-len", .command = kSweep,
   .by_default = "1k:4k, or 8k:128k on GPUs"},
  {.flag = "pattern", .command = kSweep,
   .help = "The kinds of generated input: {names}. A case must pass on each before it is timed",
   .by_default = "needle,random"},
  {.flag = "gpu-count", .command = kSweep,
   .by_default = "this machine's GPUs, or else the largest --ranks"},
  {.flag = "json", .command = kSweep,
   .help = "The results; - is standard output",
   .by_default = "a new file in results/"},

  {.flag = "algorithm", .command = kPlan,
   .help = "The algorithms to show. The names are {names}"},
  {.flag = "ranks", .command = kPlan,
   .help = "How many ranks split the sequence",
   .by_default = "4"},
  {.flag = "seq-len", .command = kPlan,
   .by_default = "16k"},
  {.flag = "seed", .command = kPlan,
   .help = "Seeds random lengths"},

  {.flag = "timeout", .command = kDoctor,
   .help = "Give up after S seconds without progress"},
  {.flag = "ranks", .command = kDoctor,
   .help = "How many processes to start",
   .by_default = "a launcher's count, or the GPU count and at least 2"},

  {.flag = "ranks", .command = kCheckFiles,
   .help = "The ranks that computed the tensors, to line errors up with their shards"},
  {.flag = "model", .command = kCheckFiles,
   .help = "Take the mask and scale from a preset (llama-3.1-8b) or a config.json. A folder that "
           "holds one also works. The presets are {names}"},
  {.flag = "model-layer", .command = kCheckFiles,
   .help = "The layer of --model that the tensors are from, counted from 0, or its kind: {names}",
   .by_default = "the kind that has the tensors' shapes"},
  {.flag = "dtype", .command = kCheckFiles,
   .help = "What the results were computed in, if they were saved wider: {names}",
   .by_default = "the files'"},
  {.flag = "layout", .command = kCheckFiles,
   .help = "The order of the axes: {names}",
   .by_default = "what the files record or their shapes show, or else bshd"},
  {.flag = "mask", .command = kCheckFiles,
   .help = "{names}",
   .by_default = "causal, or none if the files hold a dense mask"},
  {.flag = "alibi", .command = kCheckFiles,
   .help = "Add -slope * distance to each score. The tensor alibi_slopes turns this on, and "
           "without it the ALiBi paper's slopes are used"},
  {.flag = "sinks", .command = kCheckFiles,
   .help = "Insist on the tensor sinks, which is used whenever the files hold it"},
  {.flag = "dropout", .command = kCheckFiles,
   .help = "Only 0 can be checked, because another implementation drops other weights"},
  {.flag = "kv-dtype", .command = kCheckFiles,
   .help = "The dtype of K and V, which is --dtype or fp8",
   .by_default = "the files'"},
  {.flag = "seed", .command = kCheckFiles,
   .help = "Seeds the sample of rows"},
  {.flag = "ignore", .command = kCheckFiles,
   .help = "Leave these tensors out; * is a wildcard"},
  {.flag = "allow", .command = kCheckFiles,
   .help = "Accept a known looseness: {names}"},

  {.flag = "model", .command = kAdvise,
   .help = "A preset (llama-3.1-8b), a config.json or its folder. Without it, only attention is "
           "counted. The presets are {names}"},
  {.flag = "gpu-count", .command = kAdvise,
   .help = "The same as GPUS: a count, or a list or range such as 8:64"},
  {.flag = "max-length", .command = kAdvise,
   .help = "The same as LENGTH: the longest sequence in tokens, or a list or range such as "
           "32k:1m"},
  {.flag = "batch", .command = kAdvise,
   .help = "Sequences that one replica runs at once",
   .by_default = "1"},
  {.flag = "heads", .command = kAdvise,
   .by_default = "8, or the model's"},
  {.flag = "kv-heads", .command = kAdvise,
   .by_default = "--heads, or the model's"},
  {.flag = "head-dim", .command = kAdvise,
   .help = "The size of a query or key head",
   .by_default = "128, or the model's"},
  {.flag = "value-dim", .command = kAdvise,
   .help = "The size of a value head",
   .by_default = "--head-dim, or the model's"},
  {.flag = "mask", .command = kAdvise,
   .help = "{names}",
   .by_default = "causal, or the model's"},
  {.flag = "window", .command = kAdvise,
   .by_default = "none, or the model's"},
  {.flag = "chunk", .command = kAdvise,
   .by_default = "none, or the model's"},
  {.flag = "block-causal", .command = kAdvise,
   .by_default = "none, or the model's"},
  {.flag = "dtype", .command = kAdvise,
   .help = "{names}"},
  {.flag = "kv-dtype", .command = kAdvise,
   .help = "The dtype of the KV cache, which is --dtype or fp8",
   .by_default = "--dtype, or the model's quantization_config"},
});
// clang-format on

// What stands for {usual}, which the algorithms and allclose's two tolerances have.
std::string default_from_table(const Flag& flag, Commands command) {
  if (flag.name == "algorithm") {
    return join(algorithm_names(Options(), Case(), {.baseline = command == kSweep}), ",");
  }
  std::vector<std::string> tolerances;
  for (const DTypeTraits& row : kDTypes) {
    if (!row.is_only_for_kv)
      tolerances.push_back(text("{} for {}", row.default_tolerance, row.name));
  }
  return join(tolerances);
}

std::string filled_in(std::string_view pattern, const Flag& flag, Commands command) {
  std::string words(pattern);
  const auto fill = [&](std::string_view slot, const auto& make_text) {
    const size_t at = words.find(slot);
    if (at != std::string::npos) words.replace(at, slot.size(), make_text());
  };
  // "The names are a, b and c" lists them all, and anywhere else they are a choice.
  const auto names = [&](std::string_view last) {
    return join(names_taken(flag, command), ", ", last);
  };
  fill("are {names}", [&] { return "are " + names(" and "); });
  fill("{names}", [&] { return names(" or "); });
  fill("{most}", [&] { return grouped(find_case_field(flag.name)->count.most); });
  fill("{usual}", [&] { return default_from_table(flag, command); });
  return words;
}

}  // namespace

FlagHelp help_of(Flag flag, Commands command) {
  for (const HelpForCommand& own : kHelpForCommands) {
    if (own.flag != flag.name || own.command != command) continue;
    if (!own.help.empty()) flag.help = own.help;
    if (!own.by_default.empty()) flag.by_default = own.by_default;
  }
  const bool takes_one_case = (command & (kRuns | kPlan)) == 0;
  const CaseField* field = find_case_field(flag.name);
  if (takes_one_case && field != nullptr && field->multiplies_cases()) {
    flag.value = flag.value.substr(0, flag.value.find(','));
  }

  const size_t stop = flag.help.find(". ");
  FlagHelp help{.value = std::string(flag.value),
                .summary = filled_in(flag.help.substr(0, stop), flag, command),
                .by_default = filled_in(flag.by_default, flag, command)};
  if (stop != std::string_view::npos)
    help.details = filled_in(flag.help.substr(stop + 2), flag, command);
  return help;
}

}  // namespace ringbench
