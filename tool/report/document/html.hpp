// A report as one page, with no script and nothing to fetch.
#pragma once

#include "tool/report/document/document.hpp"

namespace ringbench {

std::string html_of(const Document& document);

}  // namespace ringbench
