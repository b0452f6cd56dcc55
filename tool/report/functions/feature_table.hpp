// Builds the table of features, which has a column for each user's function.
#pragma once

#include "tool/report/functions/function_run.hpp"

namespace ringbench {

enum class TableWidth {
  any,       // There is one table, however many functions it has.
  terminal,  // The functions are dealt among as many tables as it takes to fit a terminal.
};

// Gives the tables, and then the reasons for unsupported cases that did not fit in them. A feature
// has a row only if some case tests it. There must be at least one run.
DocumentBlocks feature_tables(const FunctionRuns& runs, TableWidth width);

}  // namespace ringbench
