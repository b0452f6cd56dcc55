// Writes the JSON of `ringbench compare` (docs/reports.md).
#pragma once

#include "tool/problem/changes.hpp"

namespace ringbench {

std::string changes_json(const Changes& changes);

}  // namespace ringbench
