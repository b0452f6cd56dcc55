// The commands, each in a file of its own, and what the command line gives them.
#pragma once

#include <array>

#include "tool/cli/options.hpp"

namespace ringbench {

struct Invocation {
  std::vector<std::string> argv;
  Options options;
  std::vector<std::string> positionals;
};

struct Command {
  std::string_view name;
  Commands id;
  std::string_view summary;
  std::string_view examples;  // a line each, without the program's name
  ExitCode (*run)(const Invocation&);
  bool takes_positionals = false;
};

extern const Command kValidateCommand, kSweepCommand, kAdviseCommand, kCheckCommand, kPlanCommand,
    kDoctorCommand, kReportCommand, kCompareCommand;

inline constexpr std::array kCommands = {&kValidateCommand, &kSweepCommand,  &kAdviseCommand,
                                         &kCheckCommand,    &kPlanCommand,   &kDoctorCommand,
                                         &kReportCommand,   &kCompareCommand};

// `argv` is the whole command line, with the command's name second.
Invocation parse_command_line(const Command& command, const std::vector<std::string>& argv);

// The flag of that name, if one of `commands` takes it. `what` is "flag" or "key in FILE".
const Flag& require_flag(std::string_view name, unsigned commands, std::string_view what);

std::string general_help();
std::string command_help(const Command& command, bool all);

}  // namespace ringbench
