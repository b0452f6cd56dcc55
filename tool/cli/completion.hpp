// Writes the shells' completion scripts from the declarations of the commands and flags.
#pragma once

#include <string>
#include <string_view>

namespace ringbench {

constexpr std::string_view kCompletionCommand = "completion";

// Refuses a shell other than bash, zsh and fish.
std::string completion_script(std::string_view shell);

std::string completion_help();

}  // namespace ringbench
