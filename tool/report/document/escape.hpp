// These functions keep text that came from a user or a file from meaning anything to the program
// that shows it. There is one for each kind of output, and the later ones begin with the first.
#pragma once

#include <string>
#include <string_view>

namespace ringbench {

// For a terminal. The result is one line of valid UTF-8, in which control characters, changes of
// writing direction and stray bytes are spelt out, as \x1b or \u202e.
std::string printable(std::string_view words);

// For an element's content or a quoted attribute.
std::string html_text(std::string_view words);

// For a paragraph, a heading or a table's cell. It makes no markup, link, mention or formula.
std::string markdown_text(std::string_view words);

// For a quoted field. An apostrophe goes before whatever a spreadsheet would take for a formula.
std::string csv_text(std::string_view words);

}  // namespace ringbench
