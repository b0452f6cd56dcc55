// What `check` prints.
#pragma once

#include "tool/verify/evidence.hpp"

namespace ringbench {

std::string check_summary(const Evidence& evidence, const Result& result);

}  // namespace ringbench
