// This writes a document as GitHub's Markdown. Charts and a table's bars are left out.
#pragma once

#include "tool/report/document/document.hpp"

namespace ringbench {

std::string markdown_of(const Document& document);

}  // namespace ringbench
