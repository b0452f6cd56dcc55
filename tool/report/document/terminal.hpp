// Standard output, standard error, and colour where it is welcome.
#pragma once

#include <string>
#include <string_view>

namespace ringbench {

enum class Tone { plain, good, bad, faint, strong };

// Results. Fails if they cannot be written.
void print(std::string_view results);

// A line on standard error: "ringbench: KIND: message".
void tell(std::string_view kind, std::string_view message);

// Coloured only if standard output is a terminal and NO_COLOR is not set.
std::string toned(std::string_view words, Tone tone);

// The columns of standard error's terminal, or 0 if it is none that can redraw a line.
int progress_columns();

// Breaks between words at 100 columns, beginning later lines with `indent` spaces.
std::string wrapped(std::string_view words, size_t first_column, size_t indent);

}  // namespace ringbench
