// This builds what `check` prints: the tensors that it read, its verdicts and its diagnosis.
#pragma once

#include "tool/check/check_input.hpp"
#include "tool/problem/result.hpp"
#include "tool/report/document/document.hpp"

namespace ringbench {

Document check_summary(const CheckInput& input, const Result& result);

}  // namespace ringbench
