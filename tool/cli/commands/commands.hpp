// Declares the commands, each of which is defined in a file of its own, and what they are given.
#pragma once

#include <array>

#include "tool/cli/options.hpp"

namespace ringbench {

// A command line that has been accepted for one command.
struct Invocation {
  std::vector<std::string> argv;
  Options options;
  std::vector<std::string> positionals;
};

struct Command {
  std::string_view name;
  Commands id;
  std::string_view summary;
  std::string_view arguments;  // What the usage line calls its positional arguments, if it has any.
  bool takes_files = false;    // Those arguments are files or folders.
  std::string_view examples;   // One on each line, without the program's name.
  std::string_view common_flags;  // Those that --help explains, with spaces between them.
  ExitCode (*run)(const Invocation&);
};

extern const Command kValidateCommand, kSweepCommand, kAdviseCommand, kCheckCommand, kPlanCommand,
    kDoctorCommand, kReportCommand, kCompareCommand;

inline constexpr std::array kCommands = {&kValidateCommand, &kSweepCommand,  &kAdviseCommand,
                                         &kCheckCommand,    &kPlanCommand,   &kDoctorCommand,
                                         &kReportCommand,   &kCompareCommand};

}  // namespace ringbench
