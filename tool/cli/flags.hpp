// Lists every flag, for parsing, suites, --help and completion: those of a case, which are declared
// in tool/problem/case_fields.cpp, and the others, which are declared in flags.cpp.
#pragma once

#include <span>

#include "tool/problem/flag.hpp"

namespace ringbench {

// They are in the order of --help-all.
std::span<const Flag> flags();

// Finds a flag by its name or alias. Case is ignored, and '_' equals '-'. Null means there is none.
const Flag* find_flag(std::string_view name);

// Whether the flag says which cases are to run, rather than how they are run, checked or shown.
bool describes_case(const Flag& flag);

}  // namespace ringbench
