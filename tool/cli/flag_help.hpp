// Words a flag's help for one command, and fills in the names and limits that come from tables.
#pragma once

#include <string>

#include "tool/problem/flag.hpp"

namespace ringbench {

// None of these texts ends in a full stop, and the last two may be empty.
struct FlagHelp {
  std::string value;    // What the value is called. It ends in ",.." if the command takes a list.
  std::string summary;  // The first sentence.
  std::string details;  // The other sentences.
  std::string by_default;

  bool takes_list() const { return value.ends_with(",.."); }
};

FlagHelp help_of(Flag flag, Commands command);

}  // namespace ringbench
