// This reads the flags of `advise`, and the files that they name, into a request.
#pragma once

#include "tool/advise/advice_request.hpp"
#include "tool/cli/options.hpp"

namespace ringbench {

struct ParsedAdviceRequest {
  AdviceRequest request;
  std::vector<std::string> assumptions;  // Each says what was taken for something not given.
  std::vector<std::string> warnings;
};

ParsedAdviceRequest parse_advice_request(const Options& options, int64_t gpus, int64_t length);

}  // namespace ringbench
