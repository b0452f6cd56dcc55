// The CPU's kernels by name.
#pragma once

#include <string>

#include "kernels/cpu/kernels.hpp"

namespace ringbench {

// Refuses a name that this machine cannot run. "auto" is the fastest.
const cpu::InstructionSet& instruction_set_named(const std::string& kernel);

}  // namespace ringbench
