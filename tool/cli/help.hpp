// Writes the text of --help from the declarations of the commands and flags.
#pragma once

#include "tool/cli/commands/commands.hpp"

namespace ringbench {

enum class HelpDetail { common_flags, all_flags };

std::string general_help();
std::string command_help(const Command& command, HelpDetail detail);

}  // namespace ringbench
