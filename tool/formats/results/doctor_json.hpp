// Writes and reads the "doctor" object of the result JSON.
#pragma once

#include "tool/formats/json_cursor.hpp"
#include "tool/problem/report.hpp"

namespace ringbench {

Json readiness_json(const Readiness& readiness);

// Both refuse a pair that does not join two of the listed ranks.
Readiness readiness_from(const Cursor& json);
Speeds speeds_from(const Cursor& json);

}  // namespace ringbench
