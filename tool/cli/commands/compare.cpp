// This is the `compare` command, which says how two sets of saved results differ.
#include "tool/cli/commands/commands.hpp"
#include "tool/cli/output.hpp"
#include "tool/cli/sources.hpp"
#include "tool/compare/judging.hpp"
#include "tool/formats/files.hpp"
#include "tool/formats/results/changes_json.hpp"
#include "tool/report/document/terminal.hpp"
#include "tool/report/summaries/changes_summary.hpp"

namespace ringbench {
namespace {

// Reads --threshold as a share, so that "5" and "5%" are both 0.05.
double threshold_of(const Options& options) {
  std::string word(trim(options.word("threshold").value_or("5")));
  const bool has_percent_sign = word.ends_with('%');
  if (has_percent_sign) word.pop_back();
  const double percent = parse_real("threshold", word, 0, 1e6);
  // A bare fraction was probably meant as a share.
  if (!has_percent_sign && percent > 0 && percent < 1) {
    tell("note", text("--threshold is in percent, so {0:g} is {0:g}%; for {1:g}%, give {1:g}",
                      percent, 100 * percent));
  }
  return percent / 100;
}

ExitCode compare(const Invocation& invocation) {
  const std::vector<std::string>& words = invocation.positionals;
  if (words.size() != 2) {
    refuse("compare takes two files or folders of results, not {}: ringbench compare OLD NEW",
           words.size());
  }
  const double threshold = threshold_of(invocation.options);
  const std::vector<std::string> old_paths = result_paths({words[0]});
  const std::vector<std::string> new_paths = result_paths({words[1]});
  std::vector<std::string> inputs = old_paths;
  inputs.insert(inputs.end(), new_paths.begin(), new_paths.end());
  require_safe_outputs(invocation.options, OutputKind::comparison, inputs);
  const std::vector<ResultFile> before = read_sources(old_paths);
  const std::vector<ResultFile> after = read_sources(new_paths);

  const Changes changes = changes_between(before, after, threshold);
  for (const std::string& warning : changes.warnings) tell("warning", warning);
  const bool has_nothing = changes.matched.empty() && changes.inconclusive.empty();
  std::optional<std::string> json = invocation.options.word("json");
  if (has_nothing && json && has_contents(*json)) {
    tell_left_alone(*json, "nothing was compared");
    json.reset();
  }
  Output(json).finish([&] { return changes_json(changes); }, changes_summary(changes));
  if (has_nothing) refuse("{} and {} have no case in common", quote(words[0]), quote(words[1]));
  if (changes.regressions() > 0) return ExitCode::failed;
  if (!changes.inconclusive.empty()) return ExitCode::inconclusive;
  return ExitCode::success;
}

}  // namespace

const Command kCompareCommand = {
    .name = "compare",
    .id = kCompare,
    .summary = "Say whether each case of two runs is faster, slower or too close to call",
    .arguments = "OLD NEW",
    .takes_files = true,
    .examples =
        "compare old.json new.json\n"
        "compare old-runs/ new-runs/ --threshold 10 --json changes.json",
    .common_flags = "threshold json",
    .run = compare};

}  // namespace ringbench
