// Writes a case as every JSON output records it, and reads it back. The keys come from the table
// in tool/problem/case_fields.cpp.
#pragma once

#include "tool/formats/json_cursor.hpp"
#include "tool/problem/case.hpp"

namespace ringbench {

Json case_json(const Case& c);

// A key that is absent or null gives the field its default, so files from before an option existed
// still open. Any algorithm is accepted, and so are values that contradict each other, because a
// skipped case may have them.
Case case_from(const Cursor& json);

}  // namespace ringbench
