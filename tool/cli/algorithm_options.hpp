// Chooses which of ringbench's own algorithms run.
#pragma once

#include "tool/cli/defaults.hpp"
#include "tool/cli/options.hpp"

namespace ringbench {

// What --algorithm takes to leave only the functions of --impl.
constexpr std::string_view kNoAlgorithm = "none";

// Those that --algorithm lists, or else the default ones. `shared` has the fields that no list
// varies.
std::vector<std::string> algorithm_names(const Options& options, const Case& shared,
                                         const Defaults& defaults);

}  // namespace ringbench
