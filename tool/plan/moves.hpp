// This spells out a MoveTokens operation token by token, for the executor and for the test that
// proves every plan.
#pragma once

#include "kernels/rowwise.hpp"
#include "tool/plan/step.hpp"

namespace ringbench {

// They depend only on the operation's route and shard. A whole sequence has seq_len tokens.
std::vector<MoveTokens::Move> moves_of(const Case& c, const op::MoveTokens& o);

}  // namespace ringbench
