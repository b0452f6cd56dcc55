#include "tool/cli/help.hpp"

#include "tool/formats/configs/suite.hpp"
#include "tool/report/document/terminal.hpp"

namespace ringbench {
namespace {

std::string flag_line(const Flag& flag, HelpDetail detail) {
  constexpr size_t kHelpColumn = 27;
  std::string help(flag.help);
  if (!flag.alias.empty()) help += text("; also --{}", flag.alias);
  if (flag.name == "config" && detail == HelpDetail::all_flags)
    help += text(". Built in are {}", join(built_in_suites(), ", ", " and "));
  const std::string usage = text("--{} {}", flag.name, flag.value);
  return text("  {:<{}}{}\n", usage, kHelpColumn - 2, wrapped(help, kHelpColumn, kHelpColumn));
}

std::string common_flag_lines(const Command& command) {
  std::string lines = "\n";
  for (const Flag& declared : flags()) {
    const Flag flag = as_taken_by(declared, command.id);
    if (flag.is_taken_by(command.id) && flag.common)
      lines += flag_line(flag, HelpDetail::common_flags);
  }
  return lines;
}

std::string flag_lines_by_group(const Command& command) {
  std::string lines;
  std::optional<Flag::Group> group;
  for (const Flag& flag : flags()) {
    if (!flag.is_taken_by(command.id)) continue;
    if (group != flag.group) lines += text("\n{}\n", group_name(flag.group));
    group = flag.group;
    lines += flag_line(as_taken_by(flag, command.id), HelpDetail::all_flags);
  }
  return lines;
}

}  // namespace

std::string general_help() {
  std::string help =
      "ringbench checks and times attention that is split over GPUs, and says how many to use.\n\n"
      "Usage: ringbench COMMAND [FLAGS]\n\n";
  for (const Command* command : kCommands) {
    help += text("  {:<10}{}\n", command->name, command->summary);
  }
  return help +
         "\nringbench COMMAND --help shows a command's flags and examples.\n"
         "ringbench --version shows the build; ringbench completion SHELL completes commands.\n"
         "Exit codes: 0 success, 1 a check failed, 2 bad input, 3 a run broke,\n"
         "4 compare cannot rule out a regression, 130 interrupted.\n";
}

std::string command_help(const Command& command, HelpDetail detail) {
  const bool all = detail == HelpDetail::all_flags;
  std::string help = text("ringbench {}: {}\n\n", command.name, command.summary);
  for (const std::string& example : split(command.examples, '\n')) {
    help += text("  ringbench {}\n", example);
  }
  help += all ? flag_lines_by_group(command) : common_flag_lines(command);
  help += "\nCounts take k and m (binary).";
  if ((command.id & kRuns) != 0) {
    help += " Lists (1,2,8) and ranges (8k:128k doubles, 8k:32k:8k adds)\nmultiply into cases.";
  }
  if (!all) help += " --help-all shows every flag.";
  return help + "\n";
}

}  // namespace ringbench
