#include "tool/cli/commands/commands.hpp"
#include "tool/formats/configs/suite.hpp"
#include "tool/report/document/terminal.hpp"

namespace ringbench {
namespace {

std::string flag_line(const Flag& flag) {
  constexpr size_t kHelpColumn = 27;
  std::string help(flag.help);
  if (!flag.alias.empty()) help += text("; also --{}", flag.alias);
  if (flag.name == "config") help += text(". Built in: {}", join(built_in_suites()));
  return text("  {:<{}}{}\n", text("--{} {}", flag.name, flag.value), kHelpColumn - 2,
              wrapped(help, kHelpColumn, kHelpColumn));
}

}  // namespace

std::string general_help() {
  std::string help =
      "ringbench checks and times attention that is split over GPUs, and says how many to use.\n\n"
      "Usage: ringbench COMMAND [FLAGS]\n\n";
  for (const Command* command : kCommands)
    help += text("  {:<10}{}\n", command->name, command->summary);
  return help +
         "\nringbench COMMAND --help shows a command's flags and examples.\n"
         "ringbench --version shows the build; ringbench completion SHELL completes commands.\n"
         "Exit codes: 0 success, 1 a check failed, 2 bad input, 3 a run broke, 130 interrupted.\n";
}

std::string command_help(const Command& command, bool all) {
  std::string help = text("ringbench {}: {}\n\n", command.name, command.summary);
  for (const std::string& example : split(command.examples, '\n'))
    help += text("  ringbench {}\n", example);
  if (!all) help += "\n";
  std::optional<Flag::Group> group;
  for (const Flag& declared : flags()) {
    const Flag flag = as_taken_by(declared, command.id);
    if ((flag.commands & command.id) == 0 || !(all || flag.common)) continue;
    if (all && group != flag.group) help += text("\n{}\n", group_name(flag.group));
    group = flag.group;
    help += flag_line(flag);
  }
  help += "\nCounts take k and m (binary).";
  if ((command.id & kRuns) != 0) {
    help += " Lists (1,2,8) and ranges (8k:128k doubles, 8k:32k:8k adds)\nmultiply into cases.";
  }
  return help + (all ? "\n" : " --help-all shows every flag.\n");
}

}  // namespace ringbench
