#include "tool/advise/heuristic.hpp"
#include "tool/cli/commands.hpp"
#include "tool/cli/output.hpp"
#include "tool/report/summaries.hpp"
#include "tool/report/terminal.hpp"

namespace ringbench {
namespace {

// "8 128k" and "8/128k" stand for the two flags.
Options with_positionals(const Invocation& invocation) {
  Options options = invocation.options;
  if (invocation.positionals.empty()) return options;
  for (const std::string& word : split(join(invocation.positionals, "/"), '/')) {
    if (options.has("gpu-count") && options.has("max-length")) {
      refuse("advise takes a GPU count and a length, and {} is one too many", quote(word));
    }
    options.set(*find_flag(options.has("gpu-count") ? "max-length" : "gpu-count"), word);
  }
  return options;
}

ExitCode advise(const Invocation& invocation) {
  const Options options = with_positionals(invocation);
  const auto gpus = options.count("gpu-count", INT32_MAX);
  const auto length = options.count("max-length", int64_t{1} << 40);
  if (!gpus || !length)
    refuse("advise needs a GPU count and a length, as in: ringbench advise 8 128k");
  const Output output(options.word("json"));
  const Recommendation advice = recommend(*gpus, *length);
  for (const std::string& warning : advice.warnings) tell("warning", warning);
  const Site site({.device = DeviceKind::cpu});
  output.finish({"advise", true, site.context(invocation.argv), {}, {advice}},
                advice_summary(advice));
  return ExitCode::success;
}

}  // namespace

const Command kAdviseCommand = {"advise",
                                kAdvise,
                                "Recommend a sequence-parallel size, on any machine",
                                "advise --gpu-count 8 --max-length 128k\n"
                                "advise 8 128k --json -",
                                advise,
                                true};

}  // namespace ringbench
