// Puts what the ranks returned into the form that `check` judges.
#pragma once

#include "tool/check/check_input.hpp"
#include "tool/impl/messages.hpp"

namespace ringbench {

// One run of a function's case.
struct ImplRun {
  Job job;
  Pattern pattern = Pattern::random;
  std::string layout;
  std::string sharding;
  std::vector<std::vector<RankTokens>> tokens;  // Each group has a list, in the order of its ranks.
  std::vector<ImplReply> replies;               // They are in the order of the world's ranks.
};

// Names one of a run's problems, and the way in which its LSE is read.
struct ProblemId {
  int group = 0;
  int micro_batch = 0;
  int lse_reading = 0;
};

// The readings of the LSE that fit on every rank of the problem. If no rank returned one, that is
// the usual reading. This throws a Mishap if there is none.
std::vector<int> lse_readings(const ImplRun& run, int group, int micro_batch);

// The result refers to the replies.
CheckInput check_input_of(const ImplRun& run, const ProblemId& id);

}  // namespace ringbench
