// From `advise`'s flags to its question.
#pragma once

#include "tool/advise/question.hpp"
#include "tool/cli/options.hpp"

namespace ringbench {

struct Asked {
  Question question;
  std::vector<std::string> assumptions;  // what stands in for a flag that was not given
  std::vector<std::string> warnings;
};

Asked question_of(const Options& options, int64_t gpus, int64_t length);

}  // namespace ringbench
