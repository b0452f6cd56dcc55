#include "tool/cli/help.hpp"

#include "tool/cli/flag_help.hpp"
#include "tool/report/document/terminal.hpp"

namespace ringbench {
namespace {

constexpr size_t kHelpColumn = 28;

std::string_view group_name(Flag::Group group) {
  using enum Flag::Group;
  switch (group) {
    case function:
      return "Your function";
    case parallelism:
      return "Parallelism";
    case job:
      return "Job";
    case training:
      return "Training";
    case shape:
      return "Shape";
    case mask:
      return "Mask";
    case features:
      return "Features";
    case storage:
      return "Storage";
    case layer:
      return "Whole layer";
    case inputs:
      return "Inputs";
    case verdict:
      return "Verdict";
    case timing:
      return "Timing";
    case machine:
      return "Machine";
    case output:
      return "Output";
  }
  return "";
}

std::string flag_line(const Flag& flag, Commands command, HelpDetail detail) {
  const FlagHelp help = help_of(flag, command);
  std::string words = help.summary;
  if (!help.by_default.empty()) words += text(" (default: {})", help.by_default);
  if (detail == HelpDetail::all_flags) {
    if (!help.details.empty()) words += ". " + help.details;
    if (!flag.alias.empty()) words += text(". Also --{}", flag.alias);
  }
  const std::string usage = text("--{} {}", flag.name, help.value);
  return text("  {:<{}}{}\n", usage, kHelpColumn - 2, wrapped(words, kHelpColumn, kHelpColumn));
}

std::string every_flag_by_group(const Command& command) {
  std::string lines;
  std::optional<Flag::Group> group;
  for (const Flag& flag : flags()) {
    if (!flag.is_taken_by(command.id)) continue;
    if (group != flag.group) lines += text("\n{}:\n", group_name(flag.group));
    group = flag.group;
    lines += flag_line(flag, command.id, HelpDetail::all_flags);
  }
  return lines;
}

// The common flags are explained, and the others are only named.
std::string common_flags_then_groups(const Command& command) {
  const std::vector<std::string> common = split(command.common_flags, ' ');
  std::string lines = "\nCommon flags:\n";
  for (const std::string& name : common)
    lines += flag_line(*find_flag(name), command.id, HelpDetail::common_flags);

  std::map<Flag::Group, std::vector<std::string>> others;
  for (const Flag& flag : flags()) {
    if (flag.is_taken_by(command.id) && std::ranges::count(common, flag.name) == 0)
      others[flag.group].push_back(text("--{}", flag.name));
  }
  if (others.empty()) return lines;
  lines += "\nOther flags, which --help-all explains:\n";
  constexpr size_t kNamesColumn = 17;
  for (const auto& [group, names] : others) {
    lines += text("  {:<{}}{}\n", group_name(group), kNamesColumn - 2,
                  wrapped(join(names, " "), kNamesColumn, kNamesColumn));
  }
  return lines;
}

std::string how_to_write_values(const Command& command) {
  if ((command.id & (kRuns | kPlan)) != 0) {
    return "\nA flag with ,.. takes a list (1,2,8), and sizes a range (8k:128k doubles, 8k:32k:8k "
           "adds).\n";
  }
  if (command.id == kAdvise)
    return "\nGPUS and LENGTH may be lists (8,16) or ranges (32k:1m doubles). 1k is 1,024.\n";
  return "";
}

}  // namespace

std::string general_help() {
  std::string help =
      "ringbench validates, times and sizes attention whose sequence is split over GPUs, which is\n"
      "known as context parallelism or sequence parallelism. Without a GPU it runs on the CPU.\n\n"
      "Usage: ringbench COMMAND [FLAGS]\n\n";
  for (const Command* command : kCommands) {
    help += text("  {:<10}{}\n", command->name, command->summary);
  }
  return help +
         "\nringbench COMMAND --help shows examples and common flags, and --help-all every flag.\n"
         "ringbench --version shows the build; ringbench completion SHELL completes commands.\n"
         "Exit codes: 0 success, 1 a check failed, 2 bad input, 3 a run broke,\n"
         "4 compare cannot rule out a regression, 130 interrupted.\n";
}

std::string command_help(const Command& command, HelpDetail detail) {
  const std::string usage = text("{} {}", command.name, command.arguments);
  std::string help =
      text("Usage: ringbench {} [FLAGS]\n{}.\n\nExamples:\n", trim(usage), command.summary);
  for (const std::string& example : split(command.examples, '\n')) {
    help += text("  ringbench {}\n", example);
  }
  switch (detail) {
    case HelpDetail::common_flags:
      help += common_flags_then_groups(command);
      break;
    case HelpDetail::all_flags:
      help += every_flag_by_group(command);
      break;
  }
  return help + how_to_write_values(command);
}

}  // namespace ringbench
