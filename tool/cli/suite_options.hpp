// Lays the command line over the suite that --config names.
#pragma once

#include "tool/cli/options.hpp"

namespace ringbench {

struct SuiteOptions {
  Options run;                 // for what all cases share
  std::vector<Options> cases;  // one or more, each complete
};

SuiteOptions with_suite(const Options& command_line);

}  // namespace ringbench
