// Keeps text that came from a file from meaning anything to whatever shows it.
#pragma once

#include <string>
#include <string_view>

namespace ringbench {

// One line of valid UTF-8. Control characters, changes of writing direction and stray bytes are
// spelt out, as \x1b or \u202e. The others begin with this.
std::string printable(std::string_view words);

// For an element's content or a quoted attribute.
std::string html_text(std::string_view words);

// For a paragraph, a heading or a table's cell: no markup, link, mention or formula.
std::string markdown_text(std::string_view words);

// A quoted field. An apostrophe goes before whatever a spreadsheet would take for a formula.
std::string csv_text(std::string_view words);

}  // namespace ringbench
