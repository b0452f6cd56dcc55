// Writes results as CSV, with a row for each case (docs/reports.md). Every file has the same
// columns, whatever its cases hold.
#pragma once

#include "tool/problem/result_file.hpp"

namespace ringbench {

std::string csv_of(const std::vector<ResultFile>& sources);

}  // namespace ringbench
