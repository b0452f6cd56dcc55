// From `advise`'s flags to its question.
#pragma once

#include "tool/advise/advice_request.hpp"
#include "tool/cli/options.hpp"

namespace ringbench {

struct Asked {
  AdviceRequest request;
  std::vector<std::string> assumptions;  // what stands in for a flag that was not given
  std::vector<std::string> warnings;
};

Asked advice_request_of(const Options& options, int64_t gpus, int64_t length);

}  // namespace ringbench
