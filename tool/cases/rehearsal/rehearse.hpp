// The coordinator's side of `sweep --rehearse`: one worker times every rank's steps, by turns, with
// the transfers left out (docs/measurement.md).
#pragma once

#include "tool/cases/schedule.hpp"

namespace ringbench {

// As examine(), with a group of one worker whatever the case's rank count. It needs an effort.
void rehearse(Result& result, const Examination& examination, Workers& worker, int threads);

}  // namespace ringbench
