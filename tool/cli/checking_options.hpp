// Reads the flags that say how a case is checked: its inputs, its tolerances and any planted fault.
#pragma once

#include "tool/cli/options.hpp"
#include "tool/problem/job.hpp"

namespace ringbench {

// `usual_patterns` apply unless --pattern or --layer chooses others.
Checking checking_of(const Options& options, std::vector<Pattern> usual_patterns,
                     double reference_seconds);

// The words that --pattern takes. Pattern::file is not among them, because --inputs chooses it.
std::vector<std::string> pattern_words();

// The words that --rows takes, with the default first.
std::vector<std::string> rows_words();

// The names and patterns that --ignore lists.
std::vector<std::string> ignored_names(const Options& options);

}  // namespace ringbench
