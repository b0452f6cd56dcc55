#include "tool/report/document/escape.hpp"

#include <bit>
#include <cctype>
#include <optional>

#include "tool/base/text.hpp"

namespace ringbench {
namespace {

struct Character {
  uint32_t code;
  size_t bytes;
};

// Unset if the text does not begin with well-formed UTF-8.
std::optional<Character> first_character(std::string_view words) {
  const auto lead = static_cast<unsigned char>(words.front());
  const size_t bytes = std::countl_one(lead);
  if (bytes == 0) return Character{lead, 1};
  if (bytes == 1 || bytes > 4 || bytes > words.size()) return {};
  uint32_t code = lead & (0x7f >> bytes);
  for (const char next : words.substr(1, bytes - 1)) {
    if ((next & 0xc0) != 0x80) return {};
    code = code << 6 | (next & 0x3f);
  }
  const uint32_t least = bytes == 2 ? 0x80 : bytes == 3 ? 0x800 : 0x10000;
  if (code < least || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) return {};
  return Character{code, bytes};
}

bool is_control(uint32_t code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

bool is_among(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }
bool is_wordy(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

// Whether the character at `at` could open a block, a span or a link where it stands.
bool is_markup(std::string_view line, size_t at) {
  const char c = line[at];
  const std::string_view before = line.substr(0, at);
  const char next = at + 1 < line.size() ? line[at + 1] : ' ';
  if (c == '_') return at == 0 || !is_wordy(before.back()) || !is_wordy(next);
  if (c == ':') return next == '/';
  if (c == '(') return before.ends_with(']');
  if (c == '.' && at >= 3 && canonical(before.substr(at - 3)) == "www") return true;
  if (c == '.' || c == ')')
    return next == ' ' && before.find_first_not_of("0123456789") == std::string_view::npos;
  return is_among(c, "\\`*[]|~#$") || (at == 0 && is_among(c, "-+="));
}

}  // namespace

std::string printable(std::string_view words) {
  std::string line;
  while (!words.empty()) {
    const std::optional<Character> c = first_character(words);
    if (c && !is_control(c->code)) {
      line += words.substr(0, c->bytes);
    } else if (c && c->bytes > 1) {
      line += text("\\u{:04x}", c->code);
    } else if (is_among(words.front(), "\t\n")) {
      line += ' ';
    } else {
      line += text("\\x{:02x}", static_cast<unsigned char>(words.front()));
    }
    words.remove_prefix(c ? c->bytes : 1);
  }
  return line;
}

std::string html_text(std::string_view words) {
  std::string html;
  for (const char c : printable(words)) {
    switch (c) {
      case '&':
        html += "&amp;";
        break;
      case '<':
        html += "&lt;";
        break;
      case '>':
        html += "&gt;";
        break;
      case '"':
        html += "&quot;";
        break;
      case '\'':
        html += "&#39;";
        break;
      default:
        html += c;
    }
  }
  return html;
}

std::string markdown_text(std::string_view words) {
  constexpr std::string_view kWordJoiner = "&#8288;";
  const std::string line(trim(printable(words)));
  std::string markdown;
  for (size_t at = 0; at < line.size(); ++at) {
    const char c = line[at];
    if (is_markup(line, at)) markdown += '\\';
    markdown += is_among(c, "&<>") ? html_text({&c, 1}) : std::string(1, c);
    // Forges look for @name and #12 after they have undone the backslashes.
    if (is_among(c, "@#") && is_wordy(line[at + 1])) markdown += kWordJoiner;
  }
  return markdown;
}

std::string csv_text(std::string_view words) {
  if (words.empty()) return "";
  const std::string line = printable(words);
  std::string field = "\"";
  for (size_t at = 0; at < line.size(); ++at) {
    // Where the decimal mark is a comma, a spreadsheet begins a cell after each semicolon.
    if (at == 0 || line[at - 1] == ';') {
      const size_t first = line.find_first_not_of(at == 0 ? " \"" : "\"", at);
      if (first != std::string::npos && is_among(line[first], "=+-@")) field += '\'';
    }
    field.append(line[at] == '"' ? 2 : 1, line[at]);
  }
  return field + '"';
}

}  // namespace ringbench
