// What `check` prints.
#pragma once

#include "tool/check/check_input.hpp"

namespace ringbench {

std::string check_summary(const CheckInput& input, const Result& result);

}  // namespace ringbench
