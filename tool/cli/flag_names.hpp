// Lists the names that flags take as values, for the help and for completion. Each list comes from
// the table that the flag is parsed by.
#pragma once

#include <string>
#include <vector>

#include "tool/problem/flag.hpp"

namespace ringbench {

// The names that the command takes for this flag in any build. Other spellings are left out.
std::vector<std::string> names_taken(const Flag& flag, Commands command);

// The same without the CPU kernels that this machine cannot run, and in a build without CUDA
// without the names that need a GPU.
std::vector<std::string> names_usable_here(const Flag& flag, Commands command);

}  // namespace ringbench
