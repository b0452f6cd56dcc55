// The coordinator's side of `sweep --rehearse`: one worker times every rank's steps, by turns, with
// the transfers left out (docs/measurement.md).
#pragma once

#include "tool/cases/case_runner.hpp"

namespace ringbench {

// As run_case(), but with a group of one worker whatever the case's rank count. The settings must
// have timing options.
void rehearse(Result& result, const CaseSettings& settings, Workers& worker);

}  // namespace ringbench
