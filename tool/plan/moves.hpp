// A MoveTokens operation, token by token: what the executor runs and the proof follows.
#pragma once

#include "kernels/rowwise.hpp"
#include "tool/plan/step.hpp"

namespace ringbench {

// They depend only on the operation's route and shard. A whole sequence has seq_len tokens.
std::vector<MoveTokens::Move> moves_of(const Case& c, const op::MoveTokens& o);

}  // namespace ringbench
