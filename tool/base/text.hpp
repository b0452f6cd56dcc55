// Formats and matches the words and numbers that people read and type.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ringbench {

// This is the part of `text` that is not a template.
std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

// Does what fmt::format does, but fmt's implementation is compiled once rather than in every file.
template <class... Args>
std::string text(fmt::format_string<const Args&...> pattern, const Args&... arguments) {
  return format_arguments(pattern, fmt::make_format_args(arguments...));
}

// `last`, if given, stands before the last item. With " or ", the result is like "a, b or c".
template <class Range>
std::string join(const Range& items, std::string_view separator = ", ",
                 std::string_view last = {}) {
  if (last.empty()) last = separator;
  std::string joined;
  size_t left = std::size(items);
  for (const auto& item : items) {
    joined += text("{}", item);
    --left;
    if (left > 1) joined += separator;
    if (left == 1) joined += last;
  }
  return joined;
}

// Each item is trimmed, and empty items are kept.
std::vector<std::string> split(std::string_view list, char separator);
std::string_view trim(std::string_view word);

// These write numbers for people, as in the examples.
std::string grouped(int64_t count);                         // 131,072
std::string abbreviated(int64_t count);                     // 128k, where that is exact
std::string counted(int64_t count, std::string_view noun);  // 1 rank, 2 ranks
std::string bytes_text(double bytes);                       // 1.5 GiB
std::string duration_text(double seconds);                  // 250 us, 1.50 s, 3 min 20 s

// What escape_text spells out, as \x1b for a byte or \u202e for a character.
enum class Escape {
  // The ASCII control characters, tabs and line breaks among them. All other bytes are kept.
  ascii_controls,
  // Every control character, change of writing direction and byte that is not part of well-formed
  // UTF-8, except that a tab or a line feed becomes a space. The result is valid UTF-8.
  unprintable,
};

// Makes one line of text that came from a user or a file, so that it cannot command a terminal.
std::string escape_text(std::string_view words, Escape escape);

// Puts a user's text in quotes for one line of a message. Long text is cut, and controls are
// escaped.
std::string quote(std::string_view word);

// The word as a shell must be given it, for a command that a user may copy. It is quoted only if it
// has to be, and is printable.
std::string shell_word(std::string_view word);

// The form in which names are compared: trimmed, in lower case, and with '-' for '_'.
std::string canonical(std::string_view name);

// Gives "; did you mean X?" if `word` is a plausible misspelling of one of `known`, and else
// nothing.
std::string suggestion(std::string_view word, const std::vector<std::string>& known);

}  // namespace ringbench
