// What `compare` prints.
#pragma once

#include "tool/problem/changes.hpp"

namespace ringbench {

std::string changes_summary(const Changes& changes);

}  // namespace ringbench
