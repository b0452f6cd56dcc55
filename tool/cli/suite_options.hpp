// Merges the command line with the suite that --config names. The command line wins over a case of
// the suite, and a case wins over the suite's top level.
#pragma once

#include "tool/cli/options.hpp"

namespace ringbench {

struct SuiteOptions {
  Options run;                 // The flags that hold for the whole run are read from here.
  std::vector<Options> cases;  // There is at least one, and each has all the flags that apply.
};

SuiteOptions with_suite(const Options& command_line);

}  // namespace ringbench
