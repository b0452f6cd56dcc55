// Reads the result JSON back (docs/formats.md).
#pragma once

#include <string_view>

#include "tool/problem/report.hpp"

namespace ringbench {

constexpr size_t kMaxResultBytes = size_t{128} << 20;

// Refuses, as bad input, a newer schema and a field of the wrong kind. Ignores fields that it does
// not know, and gives absent ones their defaults. `what` names the source in messages.
//
// Only a passing or rehearsed result has a timing, whose median and samples are positive. An error
// that was not finite is read as infinity. A case's algorithm may be one that this build does not
// have.
Report parse_report(std::string_view content, std::string_view what);

Report read_report(const std::string& path);

}  // namespace ringbench
