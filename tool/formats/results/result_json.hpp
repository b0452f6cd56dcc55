// Writes the result JSON (docs/formats.md). Fields may be added, but none is renamed or removed.
#pragma once

#include "tool/problem/report.hpp"

namespace ringbench {

constexpr int kResultSchema = 1;

// A number that is not finite is written as null.
std::string result_json(const Report& report);

}  // namespace ringbench
