// fmt's implementation is compiled here alone, so that other files parse only its small core.
#define FMT_HEADER_ONLY
#include "tool/base/text.hpp"

#include <fmt/format.h>
#include <rapidjson/encodings.h>
#include <rapidjson/memorystream.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

namespace ringbench {
namespace {

// The fewest insertions, deletions, substitutions and swaps of neighbours that turn `a` into `b`.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      const size_t substitution = a[i - 1] == b[j - 1] ? 0 : 1;
      cost[i][j] =
          std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + substitution});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

// Whether a character beyond ASCII is a control, a line separator or a change of writing direction.
bool is_unicode_control(unsigned code) {
  return code < 0xa0 || (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

// The thresholds are where rounding would add a fourth digit.
std::string three_digits(double value, std::string_view unit) {
  if (value < 9.995) return text("{:.2f} {}", value, unit);
  if (value < 99.95) return text("{:.1f} {}", value, unit);
  return text("{:.0f} {}", value, unit);
}

}  // namespace

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::vector<std::string> split(std::string_view list, char separator) {
  std::vector<std::string> items;
  for (size_t begin = 0;;) {
    const size_t end = list.find(separator, begin);
    items.emplace_back(trim(list.substr(begin, end - begin)));
    if (end == std::string_view::npos) return items;
    begin = end + 1;
  }
}

std::string_view trim(std::string_view word) {
  constexpr std::string_view kBlank = " \t\r\n";
  const size_t first = word.find_first_not_of(kBlank);
  if (first == std::string_view::npos) return {};
  return word.substr(first, word.find_last_not_of(kBlank) + 1 - first);
}

std::string grouped(int64_t count) {
  std::string digits = std::to_string(count);
  const int sign_width = count < 0 ? 1 : 0;
  for (int at = static_cast<int>(digits.size()) - 3; at > sign_width; at -= 3)
    digits.insert(at, 1, ',');
  return digits;
}

std::string abbreviated(int64_t count) {
  if (count > 0 && count % (1 << 20) == 0) return text("{}m", count >> 20);
  if (count > 0 && count % (1 << 10) == 0) return text("{}k", count >> 10);
  return std::to_string(count);
}

std::string counted(int64_t count, std::string_view noun) {
  if (count == 1) return text("1 {}", noun);
  return text("{} {}s", grouped(count), noun);
}

std::string bytes_text(double bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  if (unit == 0 || bytes >= 100) return text("{:.0f} {}", bytes, kUnits[unit]);
  return text("{:.1f} {}", bytes, kUnits[unit]);
}

std::string duration_text(double seconds) {
  if (seconds < 1e-3) return three_digits(seconds * 1e6, "us");
  if (seconds < 1) return three_digits(seconds * 1e3, "ms");
  if (seconds < 120) return three_digits(seconds, "s");
  if (seconds >= 7200) return three_digits(seconds / 3600, "h");
  return text("{} min {} s", std::lround(seconds) / 60, std::lround(seconds) % 60);
}

std::string escape_text(std::string_view words, Escape escape) {
  const bool keeps_non_ascii = escape == Escape::ascii_controls;
  std::string line;
  while (!words.empty()) {
    rapidjson::MemoryStream stream(words.data(), words.size());
    unsigned code = 0;
    const bool well_formed = rapidjson::UTF8<>::Decode(stream, &code);
    const std::string_view character = words.substr(0, well_formed ? stream.Tell() : 1);
    words.remove_prefix(character.size());

    const auto first = static_cast<unsigned char>(character.front());
    if (escape == Escape::unprintable && (first == '\t' || first == '\n')) {
      line += ' ';
    } else if (first < 0x20 || first == 0x7f || (!well_formed && !keeps_non_ascii)) {
      line += text("\\x{:02x}", first);
    } else if (first >= 0x80 && !keeps_non_ascii && is_unicode_control(code)) {
      line += text("\\u{:04x}", code);
    } else {
      line += character;
    }
  }
  return line;
}

std::string quote(std::string_view word) {
  constexpr size_t kLongest = 200;
  std::string shown = escape_text(word.substr(0, kLongest), Escape::ascii_controls);
  if (word.size() > kLongest) shown += "...";
  return text("'{}'", shown);
}

std::string shell_word(std::string_view word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("%+,-./:=@_").find(c) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return std::string(word);

  // Only the form $'...' can spell out a byte.
  const bool is_printable = escape_text(word, Escape::unprintable) == word;
  std::string quoted = is_printable ? "'" : "$'";
  for (const unsigned char c : word) {
    if (!is_printable && !is_plain(c)) {
      quoted += text("\\x{:02x}", c);
    } else if (c == '\'') {
      quoted += R"('\'')";
    } else {
      quoted += static_cast<char>(c);
    }
  }
  return quoted + "'";
}

std::string canonical(std::string_view name) {
  std::string folded(trim(name));
  for (char& c : folded) {
    c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    if (c == '_') c = '-';
  }
  return folded;
}

std::string suggestion(std::string_view word, const std::vector<std::string>& known) {
  const std::string typed = canonical(word.substr(0, 64));
  const std::string* nearest = nullptr;
  // A third of the letters may be wrong, and always one.
  size_t least = std::max<size_t>(1, typed.size() / 3) + 1;
  for (const std::string& name : known) {
    const bool abbreviates = typed.size() >= 3 && name.starts_with(typed);
    const size_t distance = abbreviates ? 1 : edit_distance(typed, canonical(name));
    if (distance < least) {
      least = distance;
      nearest = &name;
    }
  }
  if (nearest == nullptr) return "";
  return text("; did you mean {}?", *nearest);
}

}  // namespace ringbench
