#include "tool/report/document/escape.hpp"

#include <cctype>

#include "tool/base/text.hpp"

namespace ringbench {
namespace {

bool is_among(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }
bool is_letter_or_digit(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

// Whether Markdown could take the character at `at` to open a block, a span or a link. Escaping
// every punctuation mark would be simpler, but would make the source hard to read.
bool is_markup(std::string_view line, size_t at) {
  const char c = line[at];
  const std::string_view before = line.substr(0, at);
  const char next = at + 1 < line.size() ? line[at + 1] : ' ';
  // An underscore inside a word is not emphasis.
  if (c == '_') return at == 0 || !is_letter_or_digit(before.back()) || !is_letter_or_digit(next);
  // These three would make a link: "https://", "[text](target)" and "www.".
  if (c == ':') return next == '/';
  if (c == '(') return before.ends_with(']');
  if (c == '.' && at >= 3 && canonical(before.substr(at - 3)) == "www") return true;
  // "1. " or "1) " would begin a numbered list.
  if (c == '.' || c == ')')
    return next == ' ' && before.find_first_not_of("0123456789") == std::string_view::npos;
  return is_among(c, "\\`*[]|~#$") || (at == 0 && is_among(c, "-+="));
}

// Whether a spreadsheet would read a cell with this text as a formula.
bool opens_formula(std::string_view cell, std::string_view ignored_at_start) {
  const size_t first = cell.find_first_not_of(ignored_at_start);
  return first != std::string_view::npos && is_among(cell[first], "=+-@");
}

}  // namespace

std::string printable(std::string_view words) { return escape_text(words, Escape::unprintable); }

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
    if (is_among(c, "&<>")) {
      markdown += html_text({&c, 1});
    } else {
      markdown += c;
    }
    // GitHub and its like look for @name and #12 after they have removed the backslashes.
    if (is_among(c, "@#") && is_letter_or_digit(line[at + 1])) markdown += kWordJoiner;
  }
  return markdown;
}

std::string csv_text(std::string_view words) {
  if (words.empty()) return "";
  const std::string line = printable(words);
  std::string field = "\"";
  for (size_t at = 0; at < line.size(); ++at) {
    const std::string_view rest = std::string_view(line).substr(at);
    if (at == 0 && opens_formula(rest, " \"")) field += '\'';
    // Where the decimal mark is a comma, a spreadsheet begins a cell after each semicolon.
    if (at > 0 && line[at - 1] == ';' && opens_formula(rest, "\"")) field += '\'';
    if (line[at] == '"') field += '"';
    field += line[at];
  }
  return field + '"';
}

}  // namespace ringbench
