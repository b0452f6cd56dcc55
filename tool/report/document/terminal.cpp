#include "tool/report/document/terminal.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cstdio>

#include "tool/base/text.hpp"
#include "tool/formats/files.hpp"

namespace ringbench {
namespace {

bool is_capable_terminal(int fd) {
  const char* term = std::getenv("TERM");
  const char* no_color = std::getenv("NO_COLOR");
  return isatty(fd) != 0 && (term == nullptr || std::string_view(term) != "dumb") &&
         (no_color == nullptr || *no_color == '\0');
}

}  // namespace

void print(std::string_view results) { replace_file("-", {&results, 1}); }

void tell(std::string_view kind, std::string_view message) {
  std::fputs(text("ringbench: {}: {}\n", kind, message).c_str(), stderr);
}

std::string toned(std::string_view words, Tone tone) {
  static const bool coloured = is_capable_terminal(STDOUT_FILENO);
  constexpr std::array kCodes = {"0", "32", "1;31", "2", "1"};
  if (!coloured || tone == Tone::plain) return std::string(words);
  return text("\033[{}m{}\033[0m", kCodes[static_cast<size_t>(tone)], words);
}

int progress_columns() {
  if (!is_capable_terminal(STDERR_FILENO)) return 0;
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string wrapped(std::string_view words, size_t first_column, size_t indent) {
  constexpr size_t kColumns = 100;
  std::string lines;
  size_t column = first_column;
  for (const std::string& word : split(words, ' ')) {
    if (!lines.empty()) {
      const bool fits = column + 1 + word.size() <= kColumns;
      lines += fits ? " " : "\n" + std::string(indent, ' ');
      column = fits ? column + 1 : indent;
    }
    lines += word;
    column += word.size();
  }
  return lines;
}

}  // namespace ringbench
