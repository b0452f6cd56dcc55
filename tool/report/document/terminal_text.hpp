// This writes a document as text for a terminal or a log. Charts and a table's bars are left out.
#pragma once

#include "tool/report/document/document.hpp"
#include "tool/report/document/terminal.hpp"

namespace ringbench {

std::string terminal_text_of(const Document& document, Colour colour);

}  // namespace ringbench
