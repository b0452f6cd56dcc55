// Runs launches on every instruction set that this machine has.
#pragma once

#include "kernels/cpu/kernels.hpp"
#include "tests/support/trial.hpp"

namespace ringbench::cpu {

extern const InstructionSet kEmulatedPairs;

// The machine's own, and kEmulatedPairs if it has vectors to run that on.
std::vector<const InstructionSet*> sets_under_test();

// The set's name in the letters that GoogleTest allows.
std::string test_name(const InstructionSet& set);

// With scratch that is full of NaN, and followed by a guard that must stay so.
void run_with_scratch(const Launch& launch, Context context);

// Works on copies of the buffers, as a GPU does.
test::Runner runner(const InstructionSet& set, int threads);

}  // namespace ringbench::cpu
