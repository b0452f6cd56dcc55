#include "tool/cli/values.hpp"

#include <charconv>
#include <cmath>
#include <unordered_set>

#include "tool/base/thousands.hpp"

namespace ringbench {
namespace {

// `range` is FIRST, FIRST:LAST or FIRST:LAST:STEP.
template <class Visit>
void for_each_in_range(std::string_view flag, const std::string& range, int64_t most, Visit visit) {
  const std::vector<std::string> parts = split(range, ':');
  if (parts.size() > 3) {
    refuse("--{} {} is not a range; write 8k:128k or 8k:32k:8k", flag, quote(range));
  }
  const int64_t first = parse_count(flag, parts[0], 1, most);
  int64_t last = first;
  if (parts.size() > 1) last = parse_count(flag, parts[1], 1, most);
  std::optional<int64_t> step;  // Without one, the count doubles.
  if (parts.size() > 2) step = parse_count(flag, parts[2], 1, most);
  if (last < first) refuse("--{} {} runs backwards; put the smaller end first", flag, quote(range));
  for (int64_t count = first; count <= last; count += step.value_or(count)) visit(count);
}

// A list may end in a comma.
std::vector<std::string> items_of_list(std::string_view list) {
  std::vector<std::string> items = split(list, ',');
  if (items.size() > 1 && items.back().empty()) items.pop_back();
  return items;
}

std::vector<int64_t> read_counts(std::string_view flag, std::string_view list, int64_t most) {
  std::vector<int64_t> counts;
  std::unordered_set<int64_t> seen;
  for (const std::string& item : items_of_list(list)) {
    for_each_in_range(flag, item, most, [&](int64_t count) {
      if (seen.insert(count).second) counts.push_back(count);
      if (std::ssize(counts) > kMaxCases) {
        refuse("--{} makes more than the limit of {} cases", flag, grouped(kMaxCases));
      }
    });
  }
  return counts;
}

std::vector<RepeatedLength> read_lengths(std::string_view flag, std::string_view list) {
  std::vector<RepeatedLength> lengths;
  int64_t total = 0;
  for (std::string item : items_of_list(list)) {
    int64_t copies = 1;
    if (const size_t times = item.find_first_of("xX"); times != std::string::npos) {
      copies = parse_count(flag, item.substr(0, times), 1, kMaxDocuments);
      item.erase(0, times + 1);
    }
    lengths.push_back({.copies = copies, .length = parse_count(flag, item, 1, kMaxLength)});
    total += copies;
    if (total > kMaxDocuments) {
      refuse("--{} has more than the limit of {} lengths", flag, grouped(kMaxDocuments));
    }
  }
  return lengths;
}

// 8,096 becomes 8,96. An item that is only zeros keeps its last.
std::string without_leading_zeros(std::string_view list) {
  std::vector<std::string> items = split(list, ',');
  for (std::string& item : items) {
    while (item.size() > 1 && item[0] == '0' && item[1] >= '0' && item[1] <= '9') item.erase(0, 1);
  }
  return join(items, ",");
}

// Refuses a list whose commas may have been meant to separate thousands. `read` reads a list, and
// the message offers a spelling of this one only if `read` takes it: 1,000 is no list of counts.
template <class Read>
void require_unmistakable(std::string_view flag, std::string_view list, Read read) {
  const std::string joined = with_thousands_joined(list);
  if (joined == list) {
    // In 4,096,8,192 no part is one number, and yet nobody writes a count as 096.
    const std::vector<std::string> items = split(list, ',');
    const auto is_zero_padded = [](const std::string& item) {
      return item.size() >= 3 && item.front() == '0';
    };
    if (items.back().empty() || std::none_of(items.begin() + 1, items.end(), is_zero_padded))
      return;
    refuse("--{} {} is read as a list; write thousands as 8192, 8_192 or 8k", flag, quote(list));
  }
  const std::string as_list = unmistakable_list(without_leading_zeros(list));
  try {
    read(as_list);
  } catch (const Error&) {
    refuse("--{} {} is read as a list; write {}, with no comma between thousands", flag,
           quote(list), quote(joined));
  }
  refuse(
      "--{} {} is read as a list, but may be one number; write {} for the number, or {} for the "
      "list{}",
      flag, quote(list), quote(joined), quote(as_list),
      as_list.ends_with(',') ? ", with that comma at its end" : "");
}

// The power of two that the k or m at the end of a count stands for.
int suffix_exponent(std::string_view count) {
  if (count.ends_with('k')) return 10;
  if (count.ends_with('m')) return 20;
  return 0;
}

// The power of two that a unit such as "g", "gb", "gi" or "gib" stands for, if it is a unit.
std::optional<int> unit_exponent(std::string_view unit) {
  if (unit == "b") return 0;
  const size_t prefix = std::string_view("kmgt").find(unit.front());
  if (prefix == std::string_view::npos) return {};
  const std::string_view rest = unit.substr(1);
  if (!rest.empty() && rest != "b" && rest != "i" && rest != "ib") return {};
  return 10 * static_cast<int>(prefix + 1);
}

}  // namespace

int64_t parse_count(std::string_view flag, std::string_view word, int64_t least, int64_t most) {
  std::string digits = canonical(word);  // This turns each '_' into '-'.
  const bool negative = trim(word).starts_with('-');
  const int shift = suffix_exponent(digits);
  if (shift > 0) digits.pop_back();
  std::erase(digits, '-');
  const bool inner_minus = trim(word).find('-', 1) != std::string_view::npos;
  if (digits.empty() || inner_minus ||
      digits.find_first_not_of("0123456789") != std::string::npos) {
    if (const std::string joined = without_thousands_commas(word); !joined.empty()) {
      refuse(
          "--{} takes one number, and {} is read as a list; write {}, with no comma between "
          "thousands",
          flag, quote(word), quote(joined));
    }
    refuse("--{} takes a whole number such as 4096 or 4k, not {}", flag, quote(word));
  }
  int64_t count = 0;
  const bool overflows =
      std::from_chars(digits.data(), digits.data() + digits.size(), count).ec != std::errc{};
  if (negative || overflows || count > most >> shift || count << shift < least) {
    refuse("--{} is {}, but must be from {} to {}", flag, quote(word), least, grouped(most));
  }
  return count << shift;
}

std::vector<int64_t> parse_counts(std::string_view flag, std::string_view list, int64_t most) {
  const auto read = [&](std::string_view items) { return read_counts(flag, items, most); };
  require_unmistakable(flag, list, read);
  return read(list);
}

std::vector<RepeatedLength> parse_lengths(std::string_view flag, std::string_view list) {
  const auto read = [&](std::string_view items) { return read_lengths(flag, items); };
  require_unmistakable(flag, list, read);
  return read(list);
}

std::vector<int64_t> parse_window_size(std::string_view flag, std::string_view pair) {
  const std::vector<std::string> words = items_of_list(pair);
  // Two numbers are what the flag takes, so 32,768 is a pair. But nobody writes a side as 096.
  const std::string typed = join(words, ",");
  if (words.size() != 2 || without_leading_zeros(typed) != typed) {
    refuse(
        "--{} takes the keys before and after a query, such as 4095,0 or -1,128, not {}; one "
        "number is --window",
        flag, quote(pair));
  }
  std::vector<int64_t> sides;
  for (const std::string& word : words) {
    if (word == "-1") {
      sides.push_back(WindowSize::kNoBound);
    } else if (word.starts_with('-')) {
      refuse("--{} holds {}, but a side is a count, or -1 for no bound", flag, quote(word));
    } else {
      sides.push_back(parse_count(flag, word, 0, kMaxLength));
    }
  }
  return sides;
}

double parse_real(std::string_view flag, std::string_view word, double least, double most) {
  std::string_view digits = trim(word);
  if (digits.starts_with('+')) digits.remove_prefix(1);
  double value = NAN;
  if (std::from_chars(digits.begin(), digits.end(), value).ptr != digits.end() ||
      !std::isfinite(value)) {
    refuse("--{} takes a number such as 0.5 or 1e-3, not {}", flag, quote(word));
  }
  if (value < least || value > most) {
    refuse("--{} is {}, but must be from {:g} to {:g}", flag, quote(word), least, most);
  }
  return value;
}

double parse_bytes(std::string_view flag, std::string_view word) {
  constexpr double kMostPlainGib = 4096;
  constexpr double kLeastPlainBytes = 0x1p20;
  std::string digits(trim(word));
  std::erase(digits, '_');
  const size_t end = std::min(digits.find_first_not_of("0123456789.eE+"), digits.size());
  const std::string unit = canonical(digits.substr(end));
  if (end == 0 || (!unit.empty() && !unit_exponent(unit))) {
    refuse("--{} takes an amount such as 80GB or 512MiB, not {}", flag, quote(word));
  }
  const double amount = parse_real(flag, digits.substr(0, end), 0, 0x1p60);
  if (!unit.empty()) return std::ldexp(amount, *unit_exponent(unit));
  if (amount >= kLeastPlainBytes) return amount;
  if (amount > kMostPlainGib) refuse("--{} {} needs a unit, such as GB or MiB", flag, quote(word));
  return std::ldexp(amount, 30);
}

double parse_share(std::string_view flag, std::string_view word) {
  word = trim(word);
  const bool percent = word.ends_with('%');
  if (percent) word.remove_suffix(1);
  const double value = parse_real(flag, word, 0, 100);
  if (percent || value > 1) return value / 100;
  return value;
}

std::optional<bool> switch_value(std::string_view word) {
  const std::string folded = canonical(word);
  if (folded == "true" || folded == "yes" || folded == "on" || folded == "1") return true;
  if (folded == "false" || folded == "no" || folded == "off" || folded == "0") return false;
  return {};
}

bool parse_switch(std::string_view flag, std::string_view word) {
  if (const auto value = switch_value(word)) return *value;
  refuse("--{} is a switch, so it takes true or false, not {}", flag, quote(word));
}

void require_dtype_of_queries(std::optional<DType> dtype) {
  if (dtype == DType::fp8)
    refuse("--dtype is that of the queries and results, which cannot be fp8; use --kv-dtype fp8");
}

void refuse_name(std::string_view flag, std::string_view word,
                 const std::vector<std::string>& known) {
  refuse("--{} is {}, not {}{}", flag, join(known, ", ", " or "), quote(word),
         suggestion(word, known));
}

}  // namespace ringbench
