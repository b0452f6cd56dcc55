// A row for each case (docs/reports.md). The columns are always the same.
#pragma once

#include "tool/problem/result_file.hpp"

namespace ringbench {

std::string csv_of(const std::vector<ResultFile>& sources);

}  // namespace ringbench
