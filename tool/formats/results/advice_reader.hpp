// Reads back what advice_json writes.
#pragma once

#include "tool/formats/json_cursor.hpp"
#include "tool/problem/advice.hpp"

namespace ringbench {

Advice advice_from(const Cursor& recommendation);

}  // namespace ringbench
