#include "tool/base/thousands.hpp"

#include <algorithm>
#include <bit>
#include <charconv>

#include "tool/base/text.hpp"

namespace ringbench {
namespace {

bool has_only_digits(std::string_view item) {
  return !item.empty() && item.find_first_not_of("0123456789") == std::string_view::npos;
}

bool is_likely_one_number(std::string_view part) {
  const std::string digits = without_thousands_commas(part);
  if (digits.empty()) return false;
  uint64_t whole = 0;  // It stays 0 if the digits overflow.
  std::from_chars(digits.data(), digits.data() + digits.size(), whole);
  const auto has_leading_zero = [](const std::string& item) {
    return item.size() > 1 && item.front() == '0';
  };
  return std::has_single_bit(whole) || std::ranges::any_of(split(part, ','), has_leading_zero);
}

}  // namespace

std::string without_thousands_commas(std::string_view digits) {
  const std::vector<std::string> items = split(digits, ',');
  const auto has_three = [](const std::string& item) { return item.size() == 3; };
  if (items.size() < 2 || !std::ranges::all_of(items, has_only_digits) ||
      !std::all_of(items.begin() + 1, items.end(), has_three)) {
    return "";
  }
  return join(items, "");
}

std::string with_thousands_joined(std::string_view list) {
  if (trim(list).ends_with(',')) return std::string(list);
  std::string joined;
  while (!list.empty()) {
    const std::string_view part = list.substr(0, list.find_first_of(":xX"));
    joined += is_likely_one_number(part) ? without_thousands_commas(part) : std::string(part);
    joined += list.substr(part.size(), 1);
    list.remove_prefix(std::min(part.size() + 1, list.size()));
  }
  return joined;
}

std::string unmistakable_list(std::string list) {
  if (with_thousands_joined(list) != list) list += ',';
  return list;
}

}  // namespace ringbench
