// How a rehearsal's findings are shown, in the terminal and in a report alike.
#pragma once

#include "tool/problem/result.hpp"
#include "tool/report/document/table.hpp"

namespace ringbench {

// A row's figures. They are empty if the case was not timed.
std::vector<Cell> rehearsal_cells(const Result& result);

// What those figures leave out, and what the columns mean.
std::string rehearsal_method();

}  // namespace ringbench
