#include "tool/report/document/document.hpp"

#include <algorithm>

namespace ringbench {

std::vector<size_t> Table::columns() const {
  std::vector<size_t> used;
  for (size_t column = 0; !rows.empty() && column < rows.front().size(); ++column) {
    if (std::ranges::any_of(rows, [&](const auto& row) { return !row[column].value.empty(); }))
      used.push_back(column);
  }
  return used;
}

bool Table::is_numeric(size_t column) const {
  constexpr size_t kLongestFigure = 16;
  return std::ranges::all_of(rows, [&](const auto& row) {
    const std::string& value = row[column].value;
    const Tone tone = row[column].tone;
    if (tone != Tone::plain && tone != Tone::strong) return false;
    return value.empty() || value == "not finite" ||
           (value.front() >= '0' && value.front() <= '9' && value.size() <= kLongestFigure);
  });
}

void Section::add(std::vector<Content> all, size_t shown) {
  for (size_t i = 0; i < all.size(); ++i) (i < shown ? blocks : more).push_back(std::move(all[i]));
}

}  // namespace ringbench
