// A case from a file may name an algorithm that this build does not have.
#pragma once

#include "tool/problem/case.hpp"

namespace ringbench {

// Like `decodes`, but never refuses.
bool is_decode(const Case& c);

}  // namespace ringbench
