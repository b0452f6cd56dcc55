#include "tool/report/document/table.hpp"

#include <algorithm>
#include <cctype>

namespace ringbench {

std::string table_text(const std::vector<std::vector<Cell>>& rows) {
  if (rows.empty()) return "";
  std::vector<std::string> lines(rows.size() + 1);
  for (size_t column = 0; column < rows.front().size(); ++column) {
    size_t width = 0;
    bool numbers = false;
    for (const auto& row : rows) {
      const std::string& value = row[column].value;
      width = std::max(width, value.size());
      numbers |= !value.empty() && std::isdigit(static_cast<unsigned char>(value.front())) != 0;
    }
    if (width == 0) continue;
    const std::string& heading = rows.front()[column].heading;
    width = std::max(width, heading.size());
    const auto append = [&](std::string& line, const std::string& value, Tone tone) {
      const std::string padding(width - value.size(), ' ');
      line += "  " + (numbers ? padding + toned(value, tone) : toned(value, tone) + padding);
    };
    append(lines.front(), heading, Tone::strong);
    for (size_t i = 0; i < rows.size(); ++i)
      append(lines[i + 1], rows[i][column].value, rows[i][column].tone);
  }
  std::string table;
  for (const std::string& line : lines)
    table += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  return table;
}

}  // namespace ringbench
