// A case as every JSON output records it.
#pragma once

#include "tool/formats/json_cursor.hpp"
#include "tool/problem/case.hpp"

namespace ringbench {

Json case_json(const Case& c);

// Takes any name for the algorithm, and values that contradict each other, as a skipped case's may.
Case case_from(const Cursor& json);

}  // namespace ringbench
