// Parses the command line, once and before anything else happens.
//
// Parsing refuses nothing. Under a launcher the ranks must first meet, for which they need a few of
// the flags, so that a mistake is reported by rank 0 alone. invocation_of reports it afterwards.
#pragma once

#include "tool/cli/commands/commands.hpp"

namespace ringbench {

struct GivenFlag {
  const Flag* flag = nullptr;
  std::optional<std::string> value;  // It is unset if the flag needs a value and has none.
};

struct CommandLine {
  std::vector<std::string> argv;         // As typed, with the command's name second.
  std::vector<GivenFlag> flags;          // Any command's flags, in the order given.
  std::vector<std::string> other_words;  // The positional arguments, and flags that do not exist.
  bool help = false;                     // --help, -h or --help-all is there.
  bool help_all = false;

  // The first value of a flag, by its declared name. It is empty if the flag was given without one.
  std::optional<std::string> value_of(std::string_view flag) const;

  bool is_on(std::string_view flag) const;
};

CommandLine parse_command_line(const std::vector<std::string>& argv);

// Refuses a flag or a word that the command does not take, and a flag without its value.
Invocation invocation_of(const Command& command, const CommandLine& line);

// The flag of that name, which is refused unless one of `commands` takes it. `what` says where the
// name was found, as "flag" or "key in FILE".
const Flag& require_flag(std::string_view name, unsigned commands, std::string_view what);

}  // namespace ringbench
