// A report as GitHub's Markdown. Charts are left out; the table of cases has their figures.
#pragma once

#include "tool/report/document/document.hpp"

namespace ringbench {

std::string markdown_of(const Document& document);

}  // namespace ringbench
