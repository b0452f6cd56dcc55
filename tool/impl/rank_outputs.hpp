// Puts what the ranks returned into the form that `check` judges.
#pragma once

#include "tool/check/check_input.hpp"
#include "tool/impl/messages.hpp"

namespace ringbench {

// One run of a function's case.
struct ImplRun {
  Job job;
  Pattern pattern = Pattern::random;
  std::string sharding;
  std::vector<std::vector<RankTokens>> tokens;  // Each group has a list, in the order of its ranks.
  std::vector<ImplReply> replies;               // They are in the order of the world's ranks.
};

// One of the run's problems. The result refers to the replies. This throws a Mishap if only some
// of the ranks returned an LSE.
CheckInput check_input_of(const ImplRun& run, int group, int micro_batch);

}  // namespace ringbench
