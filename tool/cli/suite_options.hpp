// Merges the command line with the suite that --config names. The command line wins over a case of
// the suite, and a case wins over the suite's top level.
#pragma once

#include <algorithm>

#include "tool/cli/options.hpp"

namespace ringbench {

struct SuiteOptions {
  Options run;                 // The flags that hold for the whole run are read from here.
  std::vector<Options> cases;  // There is at least one, and each has all the flags that apply.

  // Whether any case has the flag.
  bool has(std::string_view flag) const {
    return std::ranges::any_of(cases, [&](const Options& one) { return one.has(flag); });
  }
};

// If `suite_for_impl` names a built-in suite, --impl runs that unless a flag describes a case.
SuiteOptions with_suite(const Options& command_line, const std::string& suite_for_impl = {});

}  // namespace ringbench
