#include "tool/cli/values.hpp"

#include <charconv>
#include <cmath>

namespace ringbench {
namespace {

void add_range(std::vector<int64_t>& counts, std::string_view flag, const std::string& range,
               int64_t most) {
  const std::vector<std::string> parts = split(range, ':');
  if (parts.size() > 3)
    refuse("--{} {} is not a range; write 8k:128k or 8k:32k:8k", flag, quote(range));
  const int64_t first = parse_count(flag, parts[0], 1, most);
  const int64_t last = parts.size() > 1 ? parse_count(flag, parts[1], 1, most) : first;
  const int64_t step = parts.size() > 2 ? parse_count(flag, parts[2], 1, most) : 0;
  if (last < first) refuse("--{} {} runs backwards; put the smaller end first", flag, quote(range));
  for (int64_t count = first; count <= last; count += step > 0 ? step : count) {
    add_once(counts, count);
    if (std::ssize(counts) > kMaxCases) {
      refuse("--{} makes more than the limit of {} cases", flag, grouped(kMaxCases));
    }
  }
}

}  // namespace

int64_t parse_count(std::string_view flag, std::string_view word, int64_t least, int64_t most) {
  std::string digits = canonical(word);  // in which '_' has become '-'
  const bool negative = trim(word).starts_with('-');
  const int shift = digits.ends_with('k') ? 10 : digits.ends_with('m') ? 20 : 0;
  if (shift > 0) digits.pop_back();
  std::erase(digits, '-');
  const bool inner_minus = trim(word).find('-', 1) != std::string_view::npos;
  if (digits.empty() || inner_minus ||
      digits.find_first_not_of("0123456789") != std::string::npos) {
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
  std::vector<int64_t> counts;
  const std::vector<std::string> items = split(list, ',');
  for (const std::string& item : items) {
    if (items.size() > 1 && item.size() == 3 && item.front() == '0') {
      refuse("--{} {} is read as a list; write thousands as 8192, 8_192 or 8k", flag, quote(list));
    }
    add_range(counts, flag, item, most);
  }
  return counts;
}

std::vector<int64_t> parse_lengths(std::string_view flag, std::string_view list) {
  std::vector<int64_t> lengths;
  for (const std::string& item : split(list, ',')) {
    const size_t times = item.find_first_of("xX");
    const int64_t copies =
        times == std::string::npos ? 1 : parse_count(flag, item.substr(0, times), 1, kMaxDocuments);
    lengths.insert(lengths.end(), copies, parse_count(flag, item.substr(times + 1), 1, kMaxLength));
    if (std::ssize(lengths) > kMaxDocuments) {
      refuse("--{} has more than the limit of {} lengths", flag, grouped(kMaxDocuments));
    }
  }
  return lengths;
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
  constexpr std::string_view kPrefixes = "kmgt";
  constexpr double kMostPlainGib = 4096;
  std::string digits(trim(word));
  std::erase(digits, '_');
  const size_t end = std::min(digits.find_first_not_of("0123456789.eE+"), digits.size());
  const std::string unit = canonical(digits.substr(end));
  const size_t prefix = unit.empty() ? std::string::npos : kPrefixes.find(unit.front());
  const std::string rest = unit.substr(prefix == std::string::npos ? 0 : 1);
  if (end == 0 || !(rest.empty() || rest == "b" || (rest != unit && (rest == "ib" || rest == "i"))))
    refuse("--{} takes an amount such as 80GB or 512MiB, not {}", flag, quote(word));
  const double amount = parse_real(flag, digits.substr(0, end), 0, 0x1p60);
  if (prefix != std::string::npos) return std::ldexp(amount, 10 * static_cast<int>(prefix + 1));
  if (!unit.empty() || amount >= 0x1p20) return amount;
  if (amount > kMostPlainGib) refuse("--{} {} needs a unit, such as GB or MiB", flag, quote(word));
  return std::ldexp(amount, 30);
}

double parse_share(std::string_view flag, std::string_view word) {
  word = trim(word);
  const bool percent = word.ends_with('%');
  const double value = parse_real(flag, word.substr(0, word.size() - (percent ? 1 : 0)), 0, 100);
  return percent || value > 1 ? value / 100 : value;
}

bool parse_switch(std::string_view flag, std::string_view word) {
  const std::string folded = canonical(word);
  if (folded == "true" || folded == "yes" || folded == "on" || folded == "1") return true;
  if (folded == "false" || folded == "no" || folded == "off" || folded == "0") return false;
  refuse("--{} is a switch, so it takes true or false, not {}", flag, quote(word));
}

void refuse_name(std::string_view flag, std::string_view word,
                 const std::vector<std::string>& known) {
  refuse("--{} is {}, not {}{}", flag, join(known, ", ", " or "), quote(word),
         suggestion(word, known));
}

}  // namespace ringbench
