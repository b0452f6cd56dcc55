// A table of aligned text. A column in which every cell is empty is left out.
#pragma once

#include <vector>

#include "tool/report/document/terminal.hpp"

namespace ringbench {

struct Cell {
  std::string heading;
  std::string value;
  Tone tone = Tone::plain;
};

// Rows have the same headings in the same order. Columns of numbers are aligned on the right.
std::string table_text(const std::vector<std::vector<Cell>>& rows);

}  // namespace ringbench
